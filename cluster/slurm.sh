#!/usr/bin/env bash
#SBATCH --job-name=hiersweep --nodes=2 --ntasks-per-node=1 --cpus-per-task=16 --gpus-per-node=4
#SBATCH --time=24:00:00 --requeue --signal=B:TERM@120
# One sweep on a Ray cluster that lasts as long as the allocation. Submit it again to continue. With hiersweep's
# environment active, and the store and your home folder on a shared disk:
#   sbatch cluster/slurm.sh hidden_size --store /shared/hiersweep-runs
set -euo pipefail
export RAY_USAGE_STATS_ENABLED=0 RAY_AUTH_MODE=token
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN
head=$(hostname)  # this script runs on the allocation's first node
address=$head:$((20000 + SLURM_JOB_ID % 10000))
node=(--num-cpus="$SLURM_CPUS_PER_TASK" --block)

srun --nodes=1 --ntasks=1 --nodelist="$head" \
  ray start --head --port="${address##*:}" --include-dashboard=false "${node[@]}" &
for _ in $(seq 60); do ray health-check --address="$address" 2>/dev/null && break || sleep 5; done
if ((SLURM_JOB_NUM_NODES > 1)); then
  others=$((SLURM_JOB_NUM_NODES - 1))
  srun --nodes=$others --ntasks=$others --exclude="$head" ray start --address="$address" "${node[@]}" &
fi

# The sweep spreads to the workers as they join. `exec` lets it get SLURM's warning, and checkpoint.
exec hiersweep sweep "$@" --address "$address"
