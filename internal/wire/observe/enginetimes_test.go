package observe

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

// lastTime finds a number in a reply's raw bytes, without the decoder.
func lastTime(t *testing.T, raw []byte, key, unit string) time.Duration {
	t.Helper()
	found := regexp.MustCompile(`"`+key+`":([\d.]+)`).FindAllSubmatch(raw, -1)
	if found == nil {
		return 0
	}
	d, err := time.ParseDuration(string(found[len(found)-1][1]) + unit)
	if err != nil {
		t.Fatal(err)
	}
	return d.Round(time.Microsecond)
}

func TestEngineTimesOfRealReplies(t *testing.T) {
	ollamaPaths := map[string]string{"chat": "/api/chat", "gen": "/api/generate", "embed": "/api/embed", "embeddings": "/api/embeddings", "err": "/api/chat"}
	llama, _ := filepath.Glob("testdata/llamacpp/*.http")
	ollama, _ := filepath.Glob("testdata/ollama/*-o-*.http")
	withTimes := 0
	for i, file := range append(llama, ollama...) {
		raw, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		var s script
		var want capture.EngineTimes
		if i < len(llama) {
			s = recordedReply(t, file)
			if !strings.Contains(file, "-n2") { // two choices have no one time
				want = capture.EngineTimes{Prefill: lastTime(t, raw, "prompt_ms", "ms"), Decode: lastTime(t, raw, "predicted_ms", "ms")}
			}
		} else {
			header, body, _ := strings.Cut(string(raw), "\r\n\r\n")
			kind := strings.Split(strings.TrimSuffix(filepath.Base(file), ".http"), "-")[2]
			s = script{request: Request{Target: ollamaPaths[kind]}, header: header, reads: paced(body)}
			want = capture.EngineTimes{
				Load: lastTime(t, raw, "load_duration", "ns"), Prefill: lastTime(t, raw, "prompt_eval_duration", "ns"), Decode: lastTime(t, raw, "eval_duration", "ns"),
			}
		}
		if want != (capture.EngineTimes{}) {
			withTimes++
		}
		for _, s.options = range []Options{{}, {ShapeKey: []byte("key")}} {
			if got := s.run(t).Reply.EngineTimes; got != want {
				t.Errorf("%s: got %+v, want %+v", file, got, want)
			}
		}
	}
	if withTimes != 21 {
		t.Errorf("%d replies have times, want 21", withTimes)
	}
}

func TestEngineTimesInHeadersAndOddOnes(t *testing.T) {
	const tgi = jsonType + "x-total-time: 905\r\nx-queue-time: 70\r\nx-inference-time: 830\r\n"
	const chat = `{"choices":[{"message":{"content":"a"},"finish_reason":"stop"}]`
	for name, test := range map[string]struct {
		path, header, body string
		want               capture.EngineTimes
	}{
		"TGI":              {"/generate", tgi, `{"generated_text":"a"}`, capture.EngineTimes{Queue: 70 * ms}},
		"TGI's chat":       {chatPath, tgi, chat + "}", capture.EngineTimes{Queue: 70 * ms}},
		"no queue":         {chatPath, strings.Replace(tgi, "70", "0", 1), chat + "}", capture.EngineTimes{Queue: time.Microsecond}},
		"embeddings":       {"/v1/embeddings", tgi, `{"data":[]}`, capture.EngineTimes{Queue: 70 * ms, Prefill: 830 * ms}},
		"another's header": {chatPath, jsonType + "X-Queue-Time: 0.07\r\n", chat + "}", capture.EngineTimes{}},
		"out of range":     {chatPath, jsonType, chat + `,"timings":{"prompt_ms":-1,"predicted_ms":1e300}}`, capture.EngineTimes{}},
		"no numbers":       {chatPath, jsonType, chat + `,"timings":{"prompt_ms":"1","predicted_ms":null}}`, capture.EngineTimes{}},
	} {
		s := script{request: Request{Target: test.path}, header: test.header, reads: paced(test.body)}
		for _, s.options = range []Options{{}, {ShapeKey: []byte("key")}} {
			if got := s.run(t).Reply.EngineTimes; got != test.want {
				t.Errorf("%s: got %+v, want %+v", name, got, test.want)
			}
		}
	}
}
