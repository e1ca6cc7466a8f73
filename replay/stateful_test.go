package replay

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/proxy"
	"github.com/tokentape/tokentape/replay/trace"
)

// A storingEngine serves the Responses API as strictly as OpenAI does. It counts a token
// for each word, and calls a tool when the user's last word is "Look".
type storingEngine struct {
	name string
	// forgets makes it store nothing, and ignores makes it pass over previous_response_id.
	forgets, ignores bool
	// failsOn is a word for which it fails, and neverCalls keeps it from calling.
	failsOn    string
	neverCalls bool
	delay      time.Duration

	mu     sync.Mutex
	stored map[string][]gjson.Result
	// prompts holds what the model was given, trials aside, and continued counts those with an id.
	prompts   []string
	continued int
}

func (e *storingEngine) start(t *testing.T) string {
	e.stored = map[string][]gjson.Result{}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/responses", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		time.Sleep(e.delay)
		status, reply := e.answer(gjson.ParseBytes(body))
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		fmt.Fprint(w, reply)
	})
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

func (e *storingEngine) answer(request gjson.Result) (status int, body string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	previous := request.Get("previous_response_id").Str
	items, known := e.stored[previous]
	if e.ignores {
		items = nil
	} else if previous != "" && (!known || e.forgets) {
		return http.StatusNotFound, `{"error":{"message":"no such response"}}`
	}
	if input := request.Get("input"); input.IsArray() {
		items = slices.Concat(items, input.Array())
	} else {
		items = append(slices.Clip(items), gjson.Parse(`{"content":`+input.Raw+`}`))
	}
	words, open := strings.Fields(request.Get("instructions").Str), map[string]bool{}
	for _, item := range items {
		switch id := item.Get("call_id").Str; {
		case item.Get("type").Str == "function_call":
			open[id] = true
		case id != "" && !open[id]:
			return http.StatusBadRequest, `{"error":{"message":"an output without a call"}}`
		default:
			delete(open, id)
		}
		words = append(words, strings.Fields(item.Get("content").Str+item.Get("content.0.text").Str+item.Get("name").Str+item.Get("output").Str)...)
	}
	if len(open) > 0 {
		return http.StatusBadRequest, `{"error":{"message":"a call without an output"}}`
	}
	last, id := words[len(words)-1], fmt.Sprint("resp_", e.name, len(e.stored))
	if last == e.failsOn {
		return http.StatusInternalServerError, `{"error":{"message":"failed"}}`
	}
	output := fmt.Sprintf(`{"type":"message","id":"msg_1","role":"assistant","content":[{"type":"output_text","text":%q}]}`, e.name)
	if last == "Look" && !e.neverCalls {
		output = fmt.Sprintf(`{"type":"function_call","call_id":"call_%s","name":"look","arguments":"{}"}`, id)
	}
	if e.stored[id] = append(items, gjson.Parse(output)); !strings.Contains(request.Raw, briefPrompt) {
		if e.prompts = append(e.prompts, strings.Join(words, " ")); previous != "" {
			e.continued++
		}
	}
	return http.StatusOK, fmt.Sprintf(`{"id":%q,"status":"completed","output":[%s],"usage":{"input_tokens":%d,"output_tokens":1}}`, id, output, len(words))
}

func (e *storingEngine) want(t *testing.T, continued int, prompts ...string) {
	t.Helper()
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.continued != continued || prompts != nil && !slices.Equal(e.prompts, prompts) {
		t.Errorf("%d turns had an id, want %d; the prompts were\n%q, want\n%q", e.continued, continued, e.prompts, prompts)
	}
}

// recordStateful records conversations of four turns, of which the third is a tool's
// output. The first skipped turns of each do not pass through the proxy.
func recordStateful(t *testing.T, o proxy.Options, conversations, skipped int) string {
	o.Upstream, o.Capture, o.Drain = (&storingEngine{name: "old"}).start(t), t.TempDir(), time.Minute
	p, err := proxy.New(o)
	if err != nil {
		t.Fatal(err)
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	var serving sync.WaitGroup
	defer p.Close()
	defer serving.Wait()
	defer stop()
	serving.Go(func() { _ = p.Serve(ctx, l) })

	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for range conversations {
		var previous string
		for i, input := range []string{`"Hello"`, `[{"role":"user","content":"Look"}]`, `[{"type":"function_call_output","call_id":"call_ID","output":"Seen"}]`, `"Bye"`} {
			url, id := "http://"+l.Addr().String(), json.RawMessage("null")
			if i < skipped {
				url = o.Upstream
			}
			if previous != "" {
				id = fmt.Appendf(nil, "%q", previous)
			}
			body := fmt.Sprintf(`{"model":"m","instructions":"Rules","previous_response_id":%s,"input":%s}`, id, strings.Replace(input, "ID", previous, 1))
			resp, err := client.Post(url+"/v1/responses", "application/json", strings.NewReader(body))
			if err != nil {
				t.Fatal(err)
			}
			reply, _ := io.ReadAll(resp.Body)
			resp.Body.Close()
			if previous = gjson.GetBytes(reply, "id").Str; previous == "" {
				t.Fatalf("%s: %s", body, reply)
			}
		}
	}
	return o.Capture
}

func openTrace(t *testing.T, source string, o trace.Options) *trace.Trace {
	t.Helper()
	tr, err := trace.Open(t.Context(), []string{source}, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { tr.Close() })
	return tr
}

func playTrace(t *testing.T, o Options, tr *trace.Trace) played {
	t.Helper()
	p, err := playUntil(t.Context(), t, o, tr)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// promptsWith returns the four prompts of a conversation in which the model's text was said.
func promptsWith(said string) []string {
	start := "Rules Hello " + said + " Look"
	return []string{"Rules Hello", start, start + " look Seen", start + " look Seen " + said + " Bye"}
}

func TestStatefulTurnsCarryTheLiveID(t *testing.T) {
	recorded, file := recordStateful(t, proxy.Options{}, 1, 0), filepath.Join(t.TempDir(), "trace.jsonl")
	if err := openTrace(t, recorded, trace.Options{}).WriteFile(t.Context(), file); err != nil {
		t.Fatal(err)
	}
	for name, c := range map[string]struct {
		source string
		open   trace.Options
		Options
	}{
		"open loop":     {source: recorded, open: trace.Options{Unlinked: true}},
		"linked":        {source: recorded},
		"conversations": {source: recorded, Options: Options{Conversations: true}},
		"sessions":      {source: recorded, Options: Options{Sessions: true}},
		"edited":        {source: recorded, open: trace.Options{Model: "n"}, Options: Options{PinOutput: true, MaxConcurrency: 1}},
		"paced":         {source: recorded, open: trace.Options{Unlinked: true, Rate: 1000}},
		"trace file":    {source: file, open: trace.Options{Unlinked: true}},
	} {
		t.Run(name, func(t *testing.T) {
			// Each turn is due long before its parent ends.
			engine := &storingEngine{name: "new", delay: 10 * ms}
			c.BaseURL, c.Speed = engine.start(t), 100
			p := playTrace(t, c.Options, openTrace(t, c.source, c.open))
			p.want(t, 4, capture.OK)
			engine.want(t, 3, promptsWith("new")...)
			if all := strings.Join(p.runs[0].Warnings, "\n"); strings.Contains(all, "history") {
				t.Error(all)
			}
		})
	}
}

func TestHistoryIsRebuiltForAnEngineThatStoresNothing(t *testing.T) {
	tr := openTrace(t, recordStateful(t, proxy.Options{}, 1, 0), trace.Options{Unlinked: true})
	for warning, engine := range map[string]*storingEngine{
		"refuses the id of its own reply": {name: "new", forgets: true},
		"ignores previous_response_id":    {name: "new", ignores: true},
	} {
		p := playTrace(t, Options{BaseURL: engine.start(t)}, tr)
		p.want(t, 4, capture.OK)
		p.wantWarning(t, warning)
		engine.want(t, 0, promptsWith("old")...)
	}
}

func TestHistoryIsRebuiltAfterAFailedParent(t *testing.T) {
	engine := &storingEngine{name: "new", failsOn: "Look"}
	p := playTrace(t, Options{BaseURL: engine.start(t)}, openTrace(t, recordStateful(t, proxy.Options{}, 1, 0), trace.Options{Unlinked: true}))
	p.wantWarning(t, "1 of 4 requests carried a rebuilt history")
	engine.want(t, 1, "Rules Hello", "Rules Hello old Look look Seen", "Rules Hello old Look look Seen new Bye")
}

func TestAnOutputWithoutALiveCallIsSaidByTheUser(t *testing.T) {
	engine := &storingEngine{name: "new", neverCalls: true}
	p := playTrace(t, Options{BaseURL: engine.start(t)}, openTrace(t, recordStateful(t, proxy.Options{}, 1, 0), trace.Options{}))
	p.wantWarning(t, "1 of 4 requests had tool outputs that did not match")
	engine.want(t, 3, "Rules Hello", "Rules Hello new Look", "Rules Hello new Look new Seen", "Rules Hello new Look new Seen new Bye")
}

func TestATurnWhoseParentWasNotRecordedIsNotRefused(t *testing.T) {
	engine := &storingEngine{name: "new"}
	p := playTrace(t, Options{BaseURL: engine.start(t)}, openTrace(t, recordStateful(t, proxy.Options{}, 1, 2), trace.Options{Unlinked: true}))
	p.wantWarning(t, "whose reply is not in the source")
	engine.want(t, 1, "Rules Seen", "Rules Seen new Bye")
}

func TestHistoryIsRebuiltFromTurnsThatAreLeftOut(t *testing.T) {
	engine := &storingEngine{name: "new"}
	tr := openTrace(t, recordStateful(t, proxy.Options{}, 1, 0), trace.Options{Unlinked: true, Where: []string{"input_tokens>4"}})
	playTrace(t, Options{BaseURL: engine.start(t)}, tr).wantWarning(t, "1 of 2 requests carried a rebuilt history")
	engine.want(t, 1, "Rules Hello old Look look Seen", "Rules Hello old Look look Seen new Bye")
}

func TestStatefulTurnsOfTheFirstRelease(t *testing.T) {
	older := t.TempDir()
	w, err := capture.Create(older, capture.Run{}, capture.WriterOptions{})
	if err != nil {
		t.Fatal(err)
	}
	for _, x := range readBack(t, recordStateful(t, proxy.Options{}, 1, 0)).exchanges {
		x.IDs = capture.IDs{}
		w.Write(x)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	engine := &storingEngine{name: "new"}
	playTrace(t, Options{BaseURL: engine.start(t)}, openTrace(t, older, trace.Options{Unlinked: true}))
	engine.want(t, 3, promptsWith("new")...)
}

func TestStatefulTurnsOfUsers(t *testing.T) {
	engine := &storingEngine{name: "new", delay: 5 * ms}
	tr := openTrace(t, recordStateful(t, proxy.Options{}, 2, 0), trace.Options{})
	for o := (Options{BaseURL: engine.start(t), Users: 3, Duration: 200 * ms}); engine.continued == 0; o.Duration *= 2 {
		for _, x := range playTrace(t, o, tr).exchanges {
			if x.Outcome != capture.OK || o.Duration > 10*time.Second {
				t.Fatalf("%s after %v: %s", x.Outcome, o.Duration, x.Request.Body)
			}
		}
	}
}

func TestStatefulShapes(t *testing.T) {
	key := []byte("a key for this test and no other")
	for name, tr := range map[string]*trace.Trace{
		"recorded":   openTrace(t, recordStateful(t, proxy.Options{ShapeKey: key}, 1, 0), trace.Options{Unlinked: true}),
		"anonymized": openTrace(t, recordStateful(t, proxy.Options{}, 1, 0), trace.Options{ShapeKey: key}),
	} {
		storing, forgetting := &storingEngine{name: "new"}, &storingEngine{name: "new", forgets: true}
		for engine, continued := range map[*storingEngine]int{storing: 3, forgetting: 0} {
			playTrace(t, Options{BaseURL: engine.start(t)}, tr).want(t, 4, capture.OK)
			engine.want(t, continued)
			// Each turn adds a reply and a word or two, and not the instructions again.
			for i, prompt := range engine.prompts[1:] {
				if added, extends := strings.CutPrefix(prompt, engine.prompts[i]); !extends || len(strings.Fields(added)) < 2 || len(strings.Fields(added)) > 4 {
					t.Errorf("%s: got %q", name, engine.prompts)
				}
			}
		}
	}
}

func TestStatefulTurnsStayWithTheirParents(t *testing.T) {
	recorded := recordStateful(t, proxy.Options{}, 2, 0)
	tr := openTrace(t, recorded, trace.Options{Unlinked: true})
	t.Run("replicas", func(t *testing.T) {
		a, b := &storingEngine{name: "a"}, &storingEngine{name: "b"}
		playTrace(t, Options{BaseURL: a.start(t), Replicas: []string{b.start(t)}}, tr).want(t, 8, capture.OK)
		a.want(t, 3, promptsWith("a")...)
		b.want(t, 3, promptsWith("b")...)
	})
	t.Run("shards", func(t *testing.T) {
		out := t.TempDir()
		var shards sync.WaitGroup
		for i := range 2 {
			engine := &storingEngine{name: "new"}
			url := engine.start(t)
			shards.Go(func() {
				if _, err := Run(t.Context(), tr, Options{BaseURL: url, Out: out, Shard: &Shard{Index: i, Count: 2, RunID: "r"}}); err != nil {
					t.Error(err)
				}
				engine.want(t, 3, promptsWith("new")...)
			})
		}
		shards.Wait()
	})
	for name, c := range map[string]struct {
		tr *trace.Trace
		Options
	}{
		"loops":   {tr, Options{Duration: 3 * tr.Period(), Cache: SaltCache}},
		"repeats": {openTrace(t, recorded, trace.Options{Unlinked: true, NumPrompts: 24}), Options{}},
		"copies":  {openTrace(t, recorded, trace.Options{Scale: 3}), Options{Sessions: true}},
	} {
		t.Run(name, func(t *testing.T) {
			engine := &storingEngine{name: "new"}
			c.BaseURL = engine.start(t)
			p := playTrace(t, c.Options, c.tr)
			p.want(t, max(len(p.exchanges), 9), capture.OK)
			named := map[string]bool{}
			for _, x := range p.exchanges {
				if !strings.Contains(string(x.Request.Body), "Hello") {
					named[x.IDs.PreviousReply] = true
				}
			}
			if len(named) != engine.continued || named[""] || len(named) < 7 {
				t.Errorf("%d turns continued the replies %q", engine.continued, slices.Collect(maps.Keys(named)))
			}
		})
	}
}
