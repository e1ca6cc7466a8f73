package sim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"time"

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
	switch {
	case j.stream:
		g.writeStream(w, r)
	case pause.Until(r.Context(), g.due(len(g.words[0])-1)) && !g.fault.strikeWhole(w, r):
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
	for _, prompt := range j.prompts {
		seed = hashTokens(uint64(j.audioTokens), prompt)
		for c := range j.n {
			g.words = append(g.words, randomWords(rand.NewPCG(seed, uint64(c)), length))
		}
		g.counts.Prompt += len(prompt)
		g.counts.Details.Cached += e.cache.lookup(prompt)
		// The reply is cached too, so a next turn that carries it hits further.
		e.cache.add(slices.Concat(prompt, []string{"assistant"}, g.words[len(g.words)-j.n]))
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

// due is counted from the first token, so that late timers do not add up.
func (g *generation) due(token int) time.Time { return g.first.Add(time.Duration(token) * g.ITL) }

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
	for i := range length {
		if http.NewResponseController(w).Flush() != nil || !pause.Until(r.Context(), g.due(i)) {
			return
		}
		if i == length/2 && g.fault.strikeStream(w, r) {
			return
		}
		for c := range g.words {
			frame.Choices = []choice{g.token(c, i)}
			writeFrame(w, frame)
		}
	}
	if g.usage {
		frame.Choices, frame.Usage = []choice{}, &g.counts
		writeFrame(w, frame)
	}
	_, _ = io.WriteString(w, "data: [DONE]\n\n")
}

func (g *generation) token(c, i int) choice {
	text := g.words[c][i]
	if i > 0 {
		text = " " + text
	}
	token := choice{Index: c, Delta: &message{Content: text}}
	if g.api == completionsAPI {
		token = choice{Index: c, Text: &text}
	}
	if i == len(g.words[c])-1 {
		token.FinishReason = &g.finish
	}
	return token
}

func writeFrame[T completion | failure](w io.Writer, frame T) {
	data, _ := json.Marshal(frame)
	fmt.Fprintf(w, "data: %s\n\n", data)
}
