# An image for Ray's head and workers on Kubernetes. It has never been built. From the root of this checkout:
#   docker build --file cluster/Dockerfile --tag REGISTRY/hiersweep .
# The base has the C compiler for the native engine, and torch's wheel brings its CUDA libraries.
FROM python:3.11-bookworm
WORKDIR /opt/hiersweep
COPY pyproject.toml constraints.txt hatch_build.py README.md LICENSE ./
COPY grammar grammar
COPY hiersweep hiersweep
COPY models models
COPY orchestrator orchestrator
COPY sweeps sweeps
RUN pip install --no-cache-dir --constraint constraints.txt '.[aws]' ray==2.61.0
WORKDIR /root
ENV RAY_USAGE_STATS_ENABLED=0 RAY_JOB_STOP_WAIT_TIME_S=40
