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
	prompt      []string
	audioTokens int
	cap         int
	choices     int
	stream      bool
	usage       bool // send usage in a stream too
	plainText   bool
}

const (
	maxOutputTokens = 1 << 17
	maxChoices      = 128
)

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
	fault  Fault
}

func (e *Engine) generate(w http.ResponseWriter, r *http.Request, j job) {
	if j.cap < 0 || j.cap > maxOutputTokens || j.choices < 1 || j.choices > maxChoices {
		refuse(w, fmt.Sprintf("the cap must be from 1 to %d tokens, and n from 1 to %d", maxOutputTokens, maxChoices))
		return
	}
	if !e.admit(r.Context()) {
		return
	}
	defer e.leave()

	g := e.begin(j)
	switch {
	case g.fault == Refuse:
		g.fault.strikeWhole(w, r)
	case j.stream:
		g.writeStream(w, r)
	case sleepUntil(r.Context(), g.due(len(g.words[0])-1)) && !g.fault.strikeWhole(w, r):
		g.writeWhole(w)
	}
}

func (e *Engine) begin(j job) *generation {
	now, seed := time.Now(), hashTokens(uint64(j.audioTokens), j.prompt)
	g := &generation{job: j, Engine: e, finish: "stop", fault: e.roll()}
	g.head = completion{ID: fmt.Sprintf("sim-%016x", seed), Created: now.Unix(), Model: cmp.Or(j.model, e.Model)}
	if j.cap > 0 {
		g.finish = "length"
	}
	length := cmp.Or(j.cap, e.OutputTokens)
	for c := range j.choices {
		dice := rand.New(rand.NewPCG(seed, uint64(c)))
		words := make([]string, length)
		for i := range words {
			words[i] = vocabulary[dice.IntN(len(vocabulary))]
		}
		g.words = append(g.words, words)
	}

	g.counts.Prompt = len(j.prompt) + j.audioTokens
	g.counts.Completion = length * j.choices
	g.counts.Total = g.counts.Prompt + g.counts.Completion
	g.counts.Details.Cached = e.cache.lookup(j.prompt)
	// The reply is cached too, so a next turn that carries it hits further.
	e.cache.add(slices.Concat(j.prompt, []string{"assistant"}, g.words[0]))
	g.first = now.Add(e.TTFT + time.Duration(g.counts.Prompt-g.counts.Details.Cached)*e.Prefill)
	return g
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
		if http.NewResponseController(w).Flush() != nil || !sleepUntil(r.Context(), g.due(i)) {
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
