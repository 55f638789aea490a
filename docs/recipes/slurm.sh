#!/bin/bash
# slurm.sh RESULTS [SHARDS]: run in the project's folder. RESULTS is a new folder outside the project,
# on a file system that all nodes share.
set -euo pipefail
mkdir "$1"
RESULTS=$(realpath "$1")
export RESULTS
sbatch --wait --array="1-${2:-8}" --cpus-per-task="${CPUS:-4}" --output="$RESULTS/%a.log" <<'JOB'
#!/bin/bash
set -euo pipefail
# Runs in one folder wait for each other, so each task takes a copy, on its node's own disk.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp -a . "$work/project"
cd "$work/project"
XDG_CACHE_HOME=$work/cache mutate run --shard auto -j "$SLURM_CPUS_PER_TASK" --format json \
  >"$RESULTS/$SLURM_ARRAY_TASK_ID.json"
JOB
mutate merge "$RESULTS"/*.json
