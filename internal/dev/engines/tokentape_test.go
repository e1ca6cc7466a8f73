package engines

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/dev/testenv"
)

// A target is an engine, with the tokentape binary to use on it.
type target struct{ binary, url string }

func newTarget(t *testing.T, url string) target { return target{testenv.Tokentape(t), url} }

func (e target) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := exec.Command(e.binary, args...)
	cmd.Dir = t.TempDir()
	cmd.Env = []string{"HOME=" + cmd.Dir, "TMPDIR=" + cmd.Dir, "HF_HUB_OFFLINE=1"}
	return cmd
}

// json runs a command that must succeed, and returns what it writes for --json.
func (e target) json(t *testing.T, args ...string) gjson.Result {
	t.Helper()
	var stderr strings.Builder
	cmd := e.command(t, append(args, "--json", "-")...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil || !gjson.ValidBytes(out) {
		t.Fatalf("tokentape %s: %v\n%s\n%s", strings.Join(args, " "), err, &stderr, out)
	}
	return gjson.ParseBytes(out)
}

// A result is a capture, with the summary that tokentape gave of it.
type result struct {
	dir       string
	summary   gjson.Result
	exchanges []*capture.Exchange
}

func (r result) count(key string) int { return int(r.summary.Get(key).Int()) }

func (r result) warnings() string { return r.summary.Get("warnings").Raw }

// record returns what the proxy made of the traffic that clients sends to its URL.
func (e target) record(t *testing.T, clients func(url string)) result {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "capture")
	addr, _ := testenv.Addr(t)
	proxy := e.command(t, "proxy", "--upstream", e.url, "--listen", addr, "--capture", dir)
	testenv.Serve(t, proxy, testenv.Answers("http://"+addr+"/v1/models"))
	clients("http://" + addr)
	if err := proxy.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := proxy.Wait(); err != nil {
		t.Fatalf("stopping the proxy: %v", err)
	}
	return result{dir, e.json(t, "report", dir), readCapture(t, dir)}
}

// send runs replay or bench, and expects every request to succeed.
func (e target) send(t *testing.T, args ...string) result {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "capture")
	r := result{dir, e.json(t, append(args, "--base-url", e.url, "--out", dir)...), readCapture(t, dir)}
	for _, x := range r.exchanges {
		if x.Outcome != capture.OK {
			t.Fatalf("%s: %s %d: %s\n%.500s", x.Request.Target, x.Outcome, x.Reply.Status, x.ErrorMessage, x.Request.Body)
		}
	}
	return r
}

// replay sends one request at a time, so that each finds what the last one cached.
func (e target) replay(t *testing.T, source result, flags ...string) result {
	t.Helper()
	return e.send(t, append([]string{"replay", source.dir, "--max-concurrency", "1"}, flags...)...)
}

func readCapture(t *testing.T, dir string) (exchanges []*capture.Exchange) {
	t.Helper()
	reader, err := capture.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	for x, err := range reader.Exchanges(capture.Query{RequestBodies: true, ReplyBodies: true}) {
		if err != nil {
			t.Fatal(err)
		}
		exchanges = append(exchanges, x)
	}
	if len(exchanges) == 0 {
		t.Fatalf("%s holds no exchange", dir)
	}
	return exchanges
}

type object = map[string]any

func chat(system, user string) []object {
	return []object{{"role": "system", "content": system}, {"role": "user", "content": user}}
}

// A call is a request as a client sent it, and the reply's body as the client got it.
type call struct{ request, reply []byte }

var client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 2 * time.Minute}

// post asks for the model "tiny", and expects a 200.
func post(t *testing.T, url string, body object) call {
	t.Helper()
	body["model"] = "tiny"
	request, err := json.Marshal(body)
	if err != nil {
		t.Fatal(err)
	}
	resp, err := client.Post(url, "application/json", bytes.NewReader(request))
	return call{request, readBody(t, resp, err)}
}

func readBody(t *testing.T, resp *http.Response, err error) []byte {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode != http.StatusOK {
		t.Fatalf("%s: %s, %v: %s", resp.Request.URL, resp.Status, err, body)
	}
	return body
}

// number returns the last number at any of the paths, in any frame of the reply.
func (c call) number(paths ...string) (number int) {
	for line := range bytes.Lines(c.reply) {
		for _, value := range gjson.GetManyBytes(bytes.TrimPrefix(line, []byte("data: ")), paths...) {
			if value.Type == gjson.Number {
				number = int(value.Int())
			}
		}
	}
	return number
}

// checkRecorded holds a capture against what its clients sent and got.
func checkRecorded(t *testing.T, recorded result, calls []call) {
	t.Helper()
	if len(recorded.exchanges) != len(calls) {
		t.Fatalf("%d exchanges of %d calls", len(recorded.exchanges), len(calls))
	}
	for i, x := range recorded.exchanges {
		c := calls[i]
		if x.Outcome != capture.OK || !bytes.Equal(x.Request.Body, c.request) || !bytes.Equal(x.Reply.Body, c.reply) {
			t.Errorf("%s is %s with\n%s\n%s\nwant ok with\n%s\n%s", x.Request.Target, x.Outcome, x.Request.Body, x.Reply.Body, c.request, c.reply)
		}
		input := c.number("usage.prompt_tokens", "usage.input_tokens", "response.usage.input_tokens", "prompt_eval_count")
		output := c.number("usage.completion_tokens", "usage.output_tokens", "response.usage.output_tokens", "eval_count")
		if x.Usage.Input.Tokens != input || x.Usage.Output.Tokens != output {
			t.Errorf("%s: %+v; the engine said %d in and %d out", x.Request.Target, x.Usage, input, output)
		}
	}
}

// sameLengths counts the replies that are as long as those that they repeat.
func sameLengths(recorded, replayed result) (same int) {
	lengths := map[string]int{}
	for _, x := range recorded.exchanges {
		lengths[x.ID()] = x.Usage.Output.Tokens
	}
	for _, x := range replayed.exchanges {
		if want, found := lengths[x.Origin.ID]; found && x.Usage.Output.Tokens == want {
			same++
		}
	}
	return same
}
