#!/usr/bin/env bash
# Installs this checkout on a cluster's node, and makes STORE its default store. `ray up` runs it on each.
#   install.sh STORE
set -euo pipefail
store=${1:?Name the store: install.sh STORE}
checkout=$(cd "$(dirname "$0")/.." && pwd)
prefix=~/.hiersweep

if [ ! -x "$prefix/uv/bin/uv" ]; then
  python3 -m pip install --quiet --target "$prefix/uv" uv
fi
# Ray needs one Python version on every node, whatever each came with.
[ -d "$prefix/venv" ] || "$prefix/uv/bin/uv" venv --python 3.11 "$prefix/venv"
# The torch build follows the node's NVIDIA driver.
"$prefix/uv/bin/uv" pip install --python "$prefix/venv" --torch-backend auto \
  --constraints "$checkout/constraints.txt" --editable "${checkout}[aws]" "ray==2.61.0"

cat >"$prefix/environment" <<END
export PATH="$prefix/venv/bin:\$PATH"
export HIERSWEEP_STORE="$store"
export RAY_USAGE_STATS_ENABLED=0
export RAY_JOB_STOP_WAIT_TIME_S=40  # time to checkpoint after \`ray job stop\`
END
grep -qs hiersweep/environment ~/.bashrc || echo 'source ~/.hiersweep/environment' >>~/.bashrc
