package main

import (
	"errors"
	"net"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"tokentape": main})
}

func TestScripts(t *testing.T) { runScripts(t, "testdata/script", nil) }

// runScripts runs the scripts of a folder, with the given NAME=value pairs in
// their environment. They can reach neither the Hub nor a cloud.
func runScripts(t *testing.T, dir string, env []string) {
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(e *testscript.Env) error {
			e.Setenv("HF_HUB_OFFLINE", "1")
			e.Setenv("HF_HOME", e.WorkDir+string(os.PathSeparator)+"hf")
			e.Setenv("GORACE", "atexit_sleep_ms=0")
			e.Vars = append(e.Vars, env...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"freeaddr": scriptFreeAddr,
			"listens":  scriptListens,
			"json":     scriptJSON,
			"status":   scriptStatus,
			"within":   scriptWithin,
		},
		RequireExplicitExec: true,
	})
}

// freeaddr NAME... sets each variable to a free loopback address.
func scriptFreeAddr(ts *testscript.TestScript, _ bool, names []string) {
	for _, name := range names {
		addr, err := testenv.FreeAddr()
		ts.Check(err)
		ts.Setenv(name, addr)
	}
}

// listens ADDR... waits until each address accepts connections.
func scriptListens(ts *testscript.TestScript, _ bool, addrs []string) {
	deadline := time.Now().Add(time.Minute)
	for _, addr := range addrs {
		for {
			conn, err := net.Dial("tcp", addr)
			if err == nil {
				ts.Check(conn.Close())
				break
			}
			if time.Now().After(deadline) {
				ts.Fatalf("nothing listens: %v", err)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
}

// json FILE PATH VALUE checks the value at a gjson path, strings unquoted.
// json FILE PATH LOW HIGH checks that a number is in a range; HIGH may be inf.
func scriptJSON(ts *testscript.TestScript, negated bool, args []string) {
	text := ts.ReadFile(args[0])
	if !gjson.Valid(text) && !gjson.Valid(gjson.Parse(text).Raw) {
		ts.Fatalf("%s is not JSON", args[0])
	}
	got := gjson.Get(text, args[1])
	holds := got.Raw == args[2] || got.Type == gjson.String && got.Str == args[2]
	if len(args) == 4 {
		low, err := strconv.ParseFloat(args[2], 64)
		ts.Check(err)
		high, err := strconv.ParseFloat(args[3], 64)
		ts.Check(err)
		holds = got.Type == gjson.Number && got.Num >= low && got.Num <= high
	}
	if holds == negated {
		ts.Fatalf("%s is %s; checked against %v", args[1], got.Raw, args[2:])
	}
}

// status N PROGRAM ARGS... runs a program and checks its exit status.
func scriptStatus(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	if err := ts.Exec(args[1], args[2:]...); err != nil {
		exit, ok := errors.AsType[*exec.ExitError](err)
		if !ok {
			ts.Fatalf("%v", err)
		}
		got = exit.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("exit status %d, want %s", got, args[0])
	}
}

// within DURATION PROGRAM ARGS... runs a program again and again until it succeeds.
func scriptWithin(ts *testscript.TestScript, _ bool, args []string) {
	limit, err := time.ParseDuration(args[0])
	ts.Check(err)
	for began := time.Now(); ts.Exec(args[1], args[2:]...) != nil; time.Sleep(200 * time.Millisecond) {
		if time.Since(began) > limit {
			ts.Fatalf("no success within %v", limit)
		}
	}
}
