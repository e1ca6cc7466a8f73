package main

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/spf13/pflag"

	"github.com/tokentape/tokentape/internal/dev/testenv"
)

func TestProxyShipsItsSegments(t *testing.T) {
	runScripts(t, "testdata/ship", append(testenv.AWSVariables(testenv.Seaweed(t)), "SHIP=s3://"+testenv.Bucket+"/pods"))
}

func TestEveryProxyFlagHasAVariable(t *testing.T) {
	values := map[string]string{"string": "text", "full|shape": "shape", "float64": "0.5", "size": "12MiB", "duration": "7s", "bool": "true", "relay|refuse": "refuse"}
	flags := newProxyCommand().Flags()
	flags.VisitAll(func(f *pflag.Flag) {
		// The rule that the help gives.
		t.Setenv("TOKENTAPE_"+strings.ReplaceAll(strings.ToUpper(f.Name), "-", "_"), values[f.Value.Type()])
	})
	if err := flagsFromEnv(flags); err != nil {
		t.Fatal(err)
	}
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Value.String() != values[f.Value.Type()] {
			t.Errorf("--%s is %q", f.Name, f.Value)
		}
	})
}

func TestGarbageIsBoundedOnceTheHeapIsLarge(t *testing.T) {
	for liveMiB, want := range map[uint64]int{0: 100, 64: 100, 128: 50, 256: 25, 4096: 25} {
		if got := gcPercent(liveMiB << 20); got != want {
			t.Errorf("%d MiB: %d%%, want %d%%", liveMiB, got, want)
		}
	}
}

func TestLogQueueCountsWhatItDrops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		var dropped int64
		queue := newLogQueue(writer, func(lines int64) { dropped += lines })
		const sent = 3000
		for range sent {
			_, _ = queue.Write([]byte{'\n'})
		}
		var passed int64
		go func() { passed, _ = io.Copy(io.Discard, reader) }()
		synctest.Wait()
		queue.close()
		writer.Close()
		synctest.Wait()
		if passed < 1000 || dropped == 0 || passed+dropped != sent {
			t.Errorf("%d passed and %d dropped of %d", passed, dropped, sent)
		}
	})
}
