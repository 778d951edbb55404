#!/usr/bin/env bash
#SBATCH --job-name=hiersweep --nodes=2 --ntasks-per-node=1 --cpus-per-task=16 --gpus-per-node=4
#SBATCH --time=24:00:00 --requeue --signal=B:TERM@120
# One sweep on a Ray cluster that lasts as long as the allocation. Submit it again to continue. With hiersweep's
# environment active, and the store and your home folder on a shared disk:
#   sbatch cluster/slurm.sh hidden_size --store /shared/hiersweep-runs
set -euo pipefail
export RAY_USAGE_STATS_ENABLED=0 RAY_AUTH_MODE=token no_grpc_proxy=127.0.0.1,localhost
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN
# This script runs on the allocation's first node. Its name in SLURM need be neither its hostname nor its address.
head=$SLURMD_NODENAME
ip=$(python -c 'import ray; print(ray.util.get_node_ip_address())')
port=$((20000 + SLURM_JOB_ID % 10000))
step=(srun --ntasks-per-node=1 --cpus-per-task="$SLURM_CPUS_PER_TASK")
node=(--num-cpus="$SLURM_CPUS_PER_TASK" --block)

# await NODES STEP: waits until the cluster has so many nodes, and ends the job if that step ends first.
await() {
  local deadline=$((SECONDS + 300))
  local count='import ray, sys; ray.init(sys.argv[1]); sys.exit(len(ray.nodes()) < int(sys.argv[2]))'
  while kill -0 "$2" 2>/dev/null && ((SECONDS < deadline)); do
    (: <"/dev/tcp/$ip/$port") 2>/dev/null && timeout 60 python -c "$count" "$ip:$port" "$1" &>/dev/null && return
    sleep 2
  done
  echo "Error: Ray did not start on every node of the allocation. The lines above, from srun or Ray, say why." >&2
  exit 1
}

"${step[@]}" --nodes=1 --ntasks=1 --nodelist="$head" \
  ray start --head --node-ip-address="$ip" --port="$port" --include-dashboard=false "${node[@]}" &
await 1 $!
if ((SLURM_JOB_NUM_NODES > 1)); then
  others=$((SLURM_JOB_NUM_NODES - 1))
  "${step[@]}" --nodes=$others --ntasks=$others --exclude="$head" ray start --address="$ip:$port" "${node[@]}" &
  await "$SLURM_JOB_NUM_NODES" $!
fi

# `exec` lets the sweep get SLURM's warning, and checkpoint.
exec hiersweep sweep "$@" --address "$ip:$port"
