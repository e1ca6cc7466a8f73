package main

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func TestShardsMeetInAFolder(t *testing.T) { runScripts(t, "testdata/shards", []string{"OUT=shared"}) }

func TestShardsMeetInObjectStorage(t *testing.T) {
	runScripts(t, "testdata/shards", append(testenv.AWSVariables(testenv.Seaweed(t)), "OUT=s3://"+testenv.Bucket+"/shared"))
}

func TestShardFlags(t *testing.T) {
	slurm := map[string]string{"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "2", "SLURM_PROCID": "1", "SLURM_NTASKS": "8", "SLURM_STEP_NUM_TASKS": "4"}
	batchScript := map[string]string{"SLURM_JOB_ID": "7", "SLURM_PROCID": "0", "SLURM_NTASKS": "8"}
	job := map[string]string{"JOB_COMPLETION_INDEX": "3"}
	for _, c := range []struct {
		flags shardFlags
		env   map[string]string
		want  string
	}{
		{shardFlags{shard: "auto"}, slurm, "1/4 as slurm-7.2"},
		{shardFlags{shard: "0/2", runID: "mine"}, slurm, "0/2 as mine"},
		{shardFlags{shard: "auto", count: 5}, slurm, "--shards is 5"},
		{shardFlags{shard: "auto"}, batchScript, "started by Slurm's srun"},
		{shardFlags{shard: "auto", count: 4, runID: "a"}, job, "3/4 as a"},
		{shardFlags{shard: "auto", count: 3, runID: "a"}, job, "not 3/3"},
		{shardFlags{shard: "auto", runID: "a"}, job, "needs --shards"},
		{shardFlags{shard: "0/2"}, nil, "needs a --run-id"},
		{shardFlags{shard: "1", runID: "a"}, nil, "or I/N"},
		{shardFlags{runID: "a"}, nil, "go with --shard"},
		{shardFlags{}, nil, "go with --shard"}, // the timeout alone
	} {
		c.flags.timeout = time.Minute
		s, err := c.flags.resolve("out", func(name string) string { return c.env[name] })
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%d/%d as %s", s.Index, s.Count, s.RunID)
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%+v gives %q, want %q", c.flags, got, c.want)
		}
	}
}
