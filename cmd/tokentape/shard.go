package main

import (
	"cmp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/replay"
)

// shardFlags place this process among those that share a trace.
type shardFlags struct {
	shard, runID string
	count        int
	timeout      time.Duration
}

const defaultShardTimeout = 5 * time.Minute

func (s *shardFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.shard, "shard", "", "send share `I/N` of the trace, I from 0, or auto to take it from Slurm or a Kubernetes Indexed Job; rates, users and concurrency are totals over all shards")
	flags.IntVar(&s.count, "shards", 0, "there are `N` shards, for --shard auto in an Indexed Job")
	flags.StringVar(&s.runID, "run-id", "", "the `name` under which the shards meet in --out, new for each replay (default Slurm's job and step)")
	durationVar(flags, &s.timeout, "shard-timeout", defaultShardTimeout, "give up if the other shards have not all come within this time")
}

// resolve returns nil if the replay is not sharded.
func (s *shardFlags) resolve(out string, getenv func(string) string) (*replay.Shard, error) {
	if s.shard == "" {
		if s.count != 0 || s.runID != "" || s.timeout != defaultShardTimeout {
			return nil, usageErrorf("--shards, --run-id and --shard-timeout go with --shard")
		}
		return nil, nil
	}
	index, count, _ := strings.Cut(s.shard, "/")
	inStep := getenv("SLURM_JOB_ID") != "" && getenv("SLURM_STEP_ID") != ""
	if s.shard == "auto" {
		switch {
		case inStep:
			index, count = getenv("SLURM_PROCID"), cmp.Or(getenv("SLURM_STEP_NUM_TASKS"), getenv("SLURM_NTASKS"))
		case getenv("JOB_COMPLETION_INDEX") != "" && s.count == 0:
			return nil, usageErrorf("in an Indexed Job, --shard auto needs --shards N, the Job's completions")
		case getenv("JOB_COMPLETION_INDEX") != "":
			index, count = getenv("JOB_COMPLETION_INDEX"), strconv.Itoa(s.count)
		default:
			return nil, usageErrorf("--shard auto needs to be started by Slurm's srun or in a Kubernetes Indexed Job; elsewhere give --shard I/N")
		}
	}
	i, indexErr := strconv.Atoi(index)
	n, countErr := strconv.Atoi(count)
	shard := &replay.Shard{Index: i, Count: n, RunID: s.runID, Timeout: s.timeout}
	if inStep && s.runID == "" {
		shard.RunID = "slurm-" + getenv("SLURM_JOB_ID") + "." + getenv("SLURM_STEP_ID")
	}
	switch {
	case indexErr != nil || countErr != nil || i < 0 || i >= n:
		return nil, usageErrorf("--shard must be auto, or I/N with I from 0 to N-1, not %s/%s", index, count)
	case s.count != 0 && s.count != n:
		return nil, usageErrorf("--shards is %d, but this is shard %d of %d", s.count, i, n)
	case shard.RunID == "":
		return nil, usageErrorf("--shard needs a --run-id, the same for all shards and new for each replay")
	case out == "":
		return nil, usageErrorf("--shard needs an --out that all shards share: a folder or an s3:// prefix")
	case s.timeout == 0:
		return nil, usageErrorf("--shard-timeout must be above 0")
	}
	return shard, nil
}
