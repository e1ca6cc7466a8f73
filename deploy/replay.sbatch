#!/bin/bash
#SBATCH --job-name=tokentape-replay
#SBATCH --ntasks=4
#SBATCH --cpus-per-task=2
#SBATCH --time=02:00:00
#
# Replays a source from every task, then reports on the whole:
#
#   sbatch deploy/replay.sbatch SOURCE BASE_URL OUT [REPLAY FLAGS]
#
# SOURCE and OUT are on a file system that all nodes share, or s3:// prefixes.
set -u
source=${1:?SOURCE} base_url=${2:?BASE_URL} out=${3:?OUT}
shift 3

# Since Slurm 22.05, srun does not inherit --cpus-per-task.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" \
	tokentape replay "$source" --base-url "$base_url" --out "$out" --shard auto "$@"
status=$?

# The report is wanted most when a shard has died, since it names it.
tokentape report "$out" && exit "$status"
