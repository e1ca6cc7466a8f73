package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/tokentape/tokentape/internal/pause"
)

func (e *Engine) chat(w http.ResponseWriter, r *http.Request) {
	body, ok := readJSON(w, r, "messages")
	if !ok {
		return
	}
	if !body.Get("messages.0").IsObject() {
		refuse(w, `"messages" must be a list of at least one message`)
		return
	}
	var prompt []string
	for _, turn := range body.Get("messages").Array() {
		// Like a chat template, the role takes a token.
		prompt = append(prompt, turn.Get("role").Str)
		prompt = appendTokens(prompt, turn.Get("content"))
	}
	e.generate(w, r, newJob(chatAPI, body, [][]string{prompt}))
}

func (e *Engine) completions(w http.ResponseWriter, r *http.Request) {
	if body, ok := readJSON(w, r, "prompt"); ok {
		e.generate(w, r, newJob(completionsAPI, body, promptsOf(body.Get("prompt"))))
	}
}

func newJob(kind api, body gjson.Result, prompts [][]string) job {
	return job{
		api:     kind,
		model:   body.Get("model").Str,
		prompts: prompts,
		cap:     int(cmp.Or(body.Get("max_completion_tokens").Int(), body.Get("max_tokens").Int())),
		n:       int(cmp.Or(body.Get("n").Int(), 1)),
		stream:  body.Get("stream").Bool(),
		usage:   body.Get("stream_options.include_usage").Bool(),
	}
}

// audioTokenBytes makes a second of 16 kHz 16-bit audio 50 tokens, as in Whisper.
const audioTokenBytes = 640

func (e *Engine) transcriptions(w http.ResponseWriter, r *http.Request) {
	if err := r.ParseMultipartForm(maxBody); err != nil || len(r.MultipartForm.File["file"]) == 0 {
		refuse(w, `want a multipart form with a "file"`)
		return
	}
	limit, _ := strconv.Atoi(r.FormValue("max_completion_tokens"))
	e.generate(w, r, job{
		api:         transcriptionAPI,
		model:       r.FormValue("model"),
		audioTokens: int(r.MultipartForm.File["file"][0].Size / audioTokenBytes),
		cap:         limit,
		prompts:     [][]string{nil},
		n:           1,
		stream:      strings.EqualFold(r.FormValue("stream"), "true"),
		usage:       strings.EqualFold(r.FormValue("stream_include_usage"), "true"),
		plainText:   r.FormValue("response_format") == "text",
	})
}

func (e *Engine) embeddings(w http.ResponseWriter, r *http.Request) {
	body, ok := readJSON(w, r, "input")
	if !ok {
		return
	}
	list := embeddingList{Object: "list", Model: cmp.Or(body.Get("model").Str, e.Model)}
	for i, tokens := range promptsOf(body.Get("input")) {
		list.Usage.Prompt += len(tokens)
		rng := rand.New(rand.NewPCG(hashTokens(0, tokens), 0))
		vector := make([]float32, 8)
		for j := range vector {
			vector[j] = rng.Float32()
		}
		list.Data = append(list.Data, embedding{"embedding", i, vector})
	}
	list.Usage.Total = list.Usage.Prompt

	fault, ok := e.admit(w, r)
	if !ok {
		return
	}
	defer e.leave()
	if e.awaitPrefill(r.Context(), list.Usage.Prompt) && !fault.strikeWhole(w, r) {
		writeJSON(w, http.StatusOK, list)
	}
}

// awaitPrefill takes the time of a prompt that has no reply, and reports whether ctx lasted.
func (e *Engine) awaitPrefill(ctx context.Context, tokens int) bool {
	if e.stepper == nil {
		return pause.Until(ctx, time.Now().Add(e.TTFT+time.Duration(tokens)*e.Prefill))
	}
	r := e.stepper.submit(tokens, 0, 1, nil)
	defer e.stepper.leave(r)
	_, _, ok := e.stepper.next(ctx, r)
	return ok
}

// readJSON answers the request itself unless its body is JSON with that field.
func readJSON(w http.ResponseWriter, r *http.Request, field string) (gjson.Result, bool) {
	data, err := io.ReadAll(r.Body)
	body := gjson.ParseBytes(data)
	switch {
	case err != nil:
		refuse(w, "reading the body: "+err.Error())
	case !json.Valid(data):
		refuse(w, "the body is not JSON")
	case !body.Get(field).Exists():
		refuse(w, fmt.Sprintf("the body has no %q", field))
	default:
		return body, true
	}
	return body, false
}

func refuse(w http.ResponseWriter, message string) {
	writeError(w, http.StatusBadRequest, "invalid_request_error", message)
}

// promptsOf reads one prompt, of text or token ids, or a list of them.
func promptsOf(v gjson.Result) [][]string {
	if first := v.Get("0"); !v.IsArray() || !first.Exists() || first.Type == gjson.Number {
		return [][]string{appendTokens(nil, v)}
	}
	var prompts [][]string
	for _, prompt := range v.Array() {
		prompts = append(prompts, appendTokens(nil, prompt))
	}
	return prompts
}

// appendTokens reads text, token ids, content parts, or lists of them. An image
// is one token.
func appendTokens(tokens []string, v gjson.Result) []string {
	switch {
	case v.Type == gjson.String:
		return append(tokens, strings.Fields(v.Str)...)
	case v.IsArray():
		for _, item := range v.Array() {
			tokens = appendTokens(tokens, item)
		}
		return tokens
	case v.Get("text").Exists():
		return appendTokens(tokens, v.Get("text"))
	case v.Type == gjson.Null:
		return tokens
	}
	return append(tokens, v.Raw)
}
