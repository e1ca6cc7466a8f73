package sim

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/analysis/prefix"
	"github.com/tokentape/tokentape/internal/pause"
)

type api int

const (
	chatAPI api = iota
	completionsAPI
	transcriptionAPI
)

// A job is a request for generated text, whatever its API.
type job struct {
	api         api
	model       string
	prompts     [][]string
	audioTokens int
	cap         int
	n           int // choices for each prompt
	stream      bool
	usage       bool // send usage in a stream too
	plainText   bool
	fault       Fault
}

// MaxOutputTokens bounds a reply, all its choices together, since it is made at once.
const MaxOutputTokens = 1 << 20

var vocabulary = strings.Fields(`the a of and to in is it that for on with as at by from this we you they
	time day way thing world life hand part place work week case point number group fact water light river stone
	make know take see come think look want give use find tell ask seem feel try leave call good new first long`)

// A generation is a job that has its slot.
type generation struct {
	job
	*Engine
	head   completion
	words  [][]string // by choice
	finish string
	counts usage
	first  time.Time // when the first token is due
	// stepped takes the place of first, in an engine that has a profile.
	stepped *stepped
}

func (e *Engine) generate(w http.ResponseWriter, r *http.Request, j job) {
	// Floats do not overflow, whatever the request says.
	size := float64(cmp.Or(j.cap, e.OutputTokens)) * float64(j.n) * float64(len(j.prompts))
	if j.cap < 0 || j.n < 1 || size > MaxOutputTokens {
		refuse(w, fmt.Sprintf("the cap and n must be positive, and make at most %d tokens in all", MaxOutputTokens))
		return
	}
	var admitted bool
	if j.fault, admitted = e.admit(w, r); !admitted {
		return
	}
	defer e.leave()

	g := e.begin(j)
	if g.stepped != nil {
		defer e.stepper.leave(g.stepped)
	}
	switch {
	case j.stream:
		g.writeStream(w, r)
	case g.awaitAll(r.Context()) && !g.fault.strikeWhole(w, r):
		g.writeWhole(w)
	}
}

func (e *Engine) begin(j job) *generation {
	now, length := time.Now(), cmp.Or(j.cap, e.OutputTokens)
	g := &generation{job: j, Engine: e, finish: "stop"}
	if j.cap > 0 {
		g.finish = "length"
	}
	g.counts.Prompt = j.audioTokens
	var seed uint64
	var blocks []prefix.Block
	for _, prompt := range j.prompts {
		seed = hashTokens(uint64(j.audioTokens), prompt)
		for c := range j.n {
			g.words = append(g.words, randomWords(rand.NewPCG(seed, uint64(c)), length))
		}
		g.counts.Prompt += len(prompt)
		// The reply is cached too, so a next turn that carries it hits further.
		whole := slices.Concat(prompt, []string{"assistant"}, g.words[len(g.words)-j.n])
		if e.stepper == nil {
			g.counts.Details.Cached += e.cache.lookup(prompt)
			e.cache.add(whole)
		} else if len(j.prompts) == 1 && j.audioTokens == 0 {
			blocks = blocksOf(whole)
		}
	}
	if e.stepper != nil {
		g.stepped = e.stepper.submit(g.counts.Prompt, length, len(g.words), blocks)
	}
	g.head = completion{ID: fmt.Sprintf("sim-%016x", seed), Created: now.Unix(), Model: strings.Clone(cmp.Or(j.model, e.Model))}
	// These point into the request, which would stay in memory for the whole reply.
	g.prompts, g.model = nil, ""
	g.counts.Completion = length * len(g.words)
	g.counts.Total = g.counts.Prompt + g.counts.Completion
	g.first = now.Add(e.TTFT + time.Duration(g.counts.Prompt-g.counts.Details.Cached)*e.Prefill)
	return g
}

func randomWords(source rand.Source, length int) []string {
	rng, words := rand.New(source), make([]string, length)
	for i := range words {
		words[i] = vocabulary[rng.IntN(len(vocabulary))]
	}
	return words
}

// await waits for the frame that follows so many tokens, and returns the length of the
// reply with it. It reports false if ctx ends first.
func (g *generation) await(ctx context.Context, sent int) (length int, ok bool) {
	if g.stepped != nil {
		length, g.counts.Details.Cached, ok = g.stepper.next(ctx, g.stepped)
		return length, ok
	}
	// The time is counted from the first token, so that late timers do not add up.
	return sent + 1, pause.Until(ctx, g.first.Add(time.Duration(sent)*g.ITL))
}

func (g *generation) awaitAll(ctx context.Context) bool {
	for length, ok := len(g.words[0])-1, true; ok; {
		if length, ok = g.await(ctx, length); ok && length == len(g.words[0]) {
			return true
		}
	}
	return false
}

func (g *generation) writeWhole(w http.ResponseWriter) {
	reply := g.head
	reply.Usage = &g.counts
	for c, words := range g.words {
		text := strings.Join(words, " ")
		switch {
		case g.plainText:
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			_, _ = io.WriteString(w, text+"\n")
			return
		case g.api == transcriptionAPI:
			writeJSON(w, http.StatusOK, transcript{text})
			return
		case g.api == chatAPI:
			reply.Object = "chat.completion"
			reply.Choices = append(reply.Choices, choice{Index: c, Message: &message{"assistant", text}, FinishReason: &g.finish})
		default:
			reply.Object = "text_completion"
			reply.Choices = append(reply.Choices, choice{Index: c, Text: &text, FinishReason: &g.finish})
		}
	}
	writeJSON(w, http.StatusOK, reply)
}

func (g *generation) writeStream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	frame := g.head
	frame.Object = [...]string{"chat.completion.chunk", "text_completion", "transcription.chunk"}[g.api]
	if g.api == chatAPI {
		// The role comes long before any text, as from some real engines.
		for c := range g.words {
			frame.Choices = []choice{{Index: c, Delta: &message{Role: "assistant"}}}
			writeFrame(w, frame)
		}
	}
	length := len(g.words[0])
	for sent := 0; sent < length; {
		if http.NewResponseController(w).Flush() != nil {
			return
		}
		ready, ok := g.await(r.Context(), sent)
		if !ok || ready > length/2 && g.fault.strikeStream(w, r) {
			return
		}
		for c := range g.words {
			frame.Choices = []choice{g.tokens(c, sent, ready)}
			writeFrame(w, frame)
		}
		sent = ready
	}
	if g.usage {
		frame.Choices, frame.Usage = []choice{}, &g.counts
		writeFrame(w, frame)
	}
	_, _ = io.WriteString(w, "data: [DONE]\n\n")
}

func (g *generation) tokens(c, from, to int) choice {
	text := strings.Join(g.words[c][from:to], " ")
	if from > 0 {
		text = " " + text
	}
	token := choice{Index: c, Delta: &message{Content: text}}
	if g.api == completionsAPI {
		token = choice{Index: c, Text: &text}
	}
	if to == len(g.words[c]) {
		token.FinishReason = &g.finish
	}
	return token
}

func writeFrame[T completion | failure](w io.Writer, frame T) {
	data, _ := json.Marshal(frame)
	fmt.Fprintf(w, "data: %s\n\n", data)
}
