package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/dev/testenv"
	"github.com/tokentape/tokentape/internal/sim"
)

func TestObjectStorage(t *testing.T) {
	runScripts(t, "testdata/s3", testenv.AWSVariables(testenv.Seaweed(t)))
}

// The engine holds up bench's end, by not answering /stop_profile, until the
// run's sealed segment is in the store.
func TestBenchShipsBeforeItEnds(t *testing.T) {
	const out = "s3://" + testenv.Bucket + "/bench"
	env := append(append(os.Environ(), "HF_HUB_OFFLINE=1"), testenv.AWSVariables(testenv.Seaweed(t))...)
	tokentape := func(args ...string) ([]byte, error) {
		cmd := exec.Command("tokentape", args...)
		cmd.Env = env
		return cmd.CombinedOutput()
	}
	var shipped atomic.Bool
	routes := http.NewServeMux()
	routes.Handle("/", sim.New(sim.Options{}))
	routes.HandleFunc("/start_profile", func(http.ResponseWriter, *http.Request) {})
	routes.HandleFunc("/stop_profile", func(http.ResponseWriter, *http.Request) {
		for deadline := time.Now().Add(30 * time.Second); !shipped.Load() && time.Now().Before(deadline); time.Sleep(200 * time.Millisecond) {
			_, err := tokentape("verify", out)
			shipped.Store(err == nil)
		}
	})
	engine := httptest.NewServer(routes)
	defer engine.Close()

	if output, err := tokentape("bench", "--base-url", engine.URL, "-n", "2", "--output-len", "2", "--profile", "--out", out); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	if !shipped.Load() {
		t.Error("nothing was shipped until bench ended")
	}
}
