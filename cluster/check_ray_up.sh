#!/usr/bin/env bash
# Checks cluster/lab.yaml with a real `ray up`: a head and a worker, each with sshd in network, PID and mount
# namespaces of its own. A submitted sweep must train on both, and finish although the worker is killed.
# Needs Linux, root, sshd, rsync and iproute2, and hiersweep's environment active. Nothing leaves the machine:
# there is no route out, so the nodes use that environment in place of cluster/install.sh.
#   cluster/check_ray_up.sh
set -euo pipefail
self=$(realpath "$0")
HEAD=10.77.0.10 WORKER=10.77.0.11

wait_for() { # the limit only keeps a broken check from hanging
  local deadline=$((SECONDS + 600))
  until "$@"; do
    ((SECONDS < deadline)) || { echo "FAILED: gave up waiting for: $*" >&2; exit 1; }
    sleep 1
  done
}

if [ $# = 0 ]; then
  # `ray up` and `ray down` end Ray processes by name, so even the laptop's side gets its own PID namespace.
  work=$(mktemp -d /var/tmp/hiersweep-ray-up.XXXXXX)
  echo "Logs and the store are in $work"
  exec unshare --net --mount --pid --fork --mount-proc --kill-child bash "$self" laptop "$work"
fi
[ $$ = 1 ] || { echo "Run this script without arguments." >&2; exit 2; }
work=$2
mkdir -p "$work/$1/home/.ssh" "$work/$1/tmp"
export HOME=$work/$1/home
mount --bind "$work/$1/tmp" /tmp
ip link set lo up
cat >"$HOME/.bashrc" <<END
export PATH="$PATH" PYTHONPATH="$HOME/hiersweep" HIERSWEEP_STORE="$work/shared/runs" RAY_worker_niceness=0
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ AWS_EC2_METADATA_DISABLED=true
END

if [ "$1" != laptop ]; then # a node: NAME WORK ADDRESS
  hostname "$1"
  sed -E "s#^(root:([^:]*:){4})[^:]*:.*#\1$HOME:/bin/bash#" /etc/passwd >"$work/$1/passwd"
  mount --bind "$work/$1/passwd" /etc/passwd
  mount --bind "$work/hosts" /etc/hosts
  mount -t tmpfs tmpfs /run && mkdir /run/sshd
  touch "$work/$1/unshared"
  wait_for ip link show "$1" &>/dev/null
  ip address add "$3/24" dev "$1" && ip link set "$1" up
  /usr/sbin/sshd -D -e -f /dev/null -h "$work/key" -o "AuthorizedKeysFile $work/key.pub" -o "StrictModes no" \
    -o "UsePAM yes" -o "PasswordAuthentication no" -o "KbdInteractiveAuthentication no" &
  wait
  exit
fi

cd "$(dirname "$self")/.."
source "$HOME/.bashrc"
ssh-keygen -q -t ed25519 -N "" -f "$work/key"
printf '127.0.0.1 localhost\n%s head\n%s worker\n' $HEAD $WORKER >"$work/hosts"
ip link add lab type bridge && ip address add 10.77.0.1/24 dev lab && ip link set lab up
declare -A pids
for node in head:$HEAD worker:$WORKER; do
  name=${node%:*}
  unshare --net --mount --uts --pid --fork --mount-proc --kill-child \
    bash "$self" "$name" "$work" "${node#*:}" 2>"$work/$name.log" &
  pids[$name]=$!
  wait_for test -e "$work/$name/unshared"
  ip link add "to-$name" type veth peer name "$name" netns "${pids[$name]}"
  ip link set "to-$name" master lab up
done

python - "$work" $HEAD $WORKER <<'END'
import json, sys
from pathlib import Path
from ruamel.yaml import YAML

work, head, worker = Path(sys.argv[1]), *sys.argv[2:]
config = YAML(typ="safe").load(Path("cluster/lab.yaml"))
config["provider"] |= {"head_ip": head, "worker_ips": [worker]}
config["auth"] = {"ssh_user": "root", "ssh_private_key": str(work / "key")}
config["setup_commands"] = []
for commands in ("head_start_ray_commands", "worker_start_ray_commands"):
    config[commands][-1] += " --num-cpus=1 --object-store-memory=100000000"
(work / "lab.yaml").write_text(json.dumps(config))

# The grammar is uploaded with the job, to a path that only the head has.
(work / "job").mkdir()
(work / "job/own.gr").write_text(Path("grammar/mccoy2020.gr").read_text() + "\n")
base = {"grammar": "own.gr", "hidden_size": 8, "max_steps": 1500, "eval_every": 500, "patience": None}
base |= {"train_size": 200, "dev_size": 10, "test_size": 20, "gen_size": 20}
(work / "job/check.yaml").write_text(json.dumps({"base": base, "seeds": 6}))
END

cat >"$work/look.py" <<'END'
import sys, time
from orchestrator.store.store import Store

store, deadline = Store(sys.argv[1]), time.monotonic() + 600
if sys.argv[2] == "wait":  # until the worker has stored a run, and is part of the way through another
    while time.monotonic() < deadline:
        stored, saved = store.results.records(), store.checkpoints.latest()
        held = [run for lease in store.leases.live() if lease.host == "worker" for run in lease.steps]
        begun = [run for run in held if run in saved and run not in stored and saved[run].step < 1000]
        if begun and any(record["provenance"]["host"] == "worker" for record in stored.values()):
            sys.exit(print(begun[0]))
        time.sleep(0.3)
    sys.exit("FAILED: the worker did not train")
records = store.results.records()
hosts = sorted(record["provenance"]["host"] for record in records.values())
rescued = records[sys.argv[2]]["provenance"]
step = rescued["packing"]["started_at_steps"][0]
print(f"Stored by: {', '.join(hosts)}. The killed run went on from step {step}, on the {rescued['host']}.")
assert [record["status"] for record in records.values()] == ["finished"] * 6
assert set(hosts) == {"head", "worker"} and rescued["host"] == "head" and step > 0
END

echo "ray up"
ray up --yes --no-config-cache "$work/lab.yaml" >"$work/up.log" 2>&1
wait_for bash -c "ls $work/worker/tmp/ray/session_*/sockets/raylet* &>/dev/null"
echo "ray dashboard, ray job submit"
ray dashboard "$work/lab.yaml" </dev/null >"$work/dashboard.log" 2>&1 &
tunnel=$!
wait_for bash -c '(: </dev/tcp/127.0.0.1/8265) 2>/dev/null'
# First with a store that the head alone has, which must be refused.
sweep="hiersweep sweep check.yaml --cohort 1 --checkpoint-seconds 1"
ray job submit --address http://127.0.0.1:8265 --submission-id check --no-wait --working-dir "$work/job" -- \
  bash -c "$sweep --no-mlflow --store /tmp/runs; $sweep" >"$work/submit.log" 2>&1
kill $tunnel # the laptop's lid closes

victim=$(python "$work/look.py" "$HIERSWEEP_STORE" wait)
echo "Killing the worker, which is training $victim"
kill -KILL "${pids[worker]}"
ray exec "$work/lab.yaml" "ray job logs --follow check; ray job status check" </dev/null >"$work/job.log" 2>&1
grep -a "Node worker does not see the store" "$work/job.log"
grep -a "Trained 6, reused 0, failed 0" "$work/job.log"
grep -aq succeeded "$work/job.log"
python "$work/look.py" "$HIERSWEEP_STORE" "$victim"
echo "ray down"
timeout 300 ray down --yes "$work/lab.yaml" </dev/null >"$work/down.log" 2>&1
echo PASSED
