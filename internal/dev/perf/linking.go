//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/session"
)

// A recorded session has rootTurns turns. Turn spawnTurn starts a sub-agent of
// childTurns, for which the next waits.
const (
	rootTurns, childTurns, spawnTurn = 20, 5, 10
	sessionSize                      = rootTurns + childTurns
)

// linking compares finding the sessions of agents that send no ids with reading their capture.
func (r *rig) linking() error {
	sessions, dir := r.scaled(100_000/sessionSize), r.fresh("sessions")
	size, err := writeSessions(dir, sessions)
	if err != nil {
		return err
	}
	n := sessions * sessionSize
	read := func(how, want string) func() ([]float64, error) {
		return func() ([]float64, error) {
			var out bytes.Buffer
			used, err := r.command(&out, r.self, "as-reader", dir, how)
			if err == nil && out.String() != want {
				err = fmt.Errorf("found %q, want %q", &out, want)
			}
			return []float64{used.wall.Seconds(), used.cpu.Seconds(), used.peakMiB}, err
		}
	}
	return r.contest(fmt.Sprintf("Linking %d exchanges of %d KB", n, size/n/1000), []string{"Time, s", "CPU, s", "Peak memory, MiB"},
		contender{"Reading and linking", read("link", fmt.Sprintln(n, sessions, n-2*sessions, sessions, sessions))},
		contender{"Reading", read("read", fmt.Sprintln(n, 0, 0, 0, 0))})
}

// readSessions prints how many exchanges a capture has and, if told to link them,
// how many sessions, turns, spawns and joins. It reads ahead, as report does.
func readSessions(args []string) error {
	reader, err := capture.Open(args[0])
	if err != nil {
		return err
	}
	defer reader.Close()
	var linker session.Linker
	var exchanges, sessions, turns, spawns, joins int
	for x, err := range measure.Ahead(context.Background(), reader.Exchanges(capture.Query{RequestBodies: true, ReplyBodies: true})) {
		if err != nil {
			return err
		}
		if exchanges++; args[1] != "link" {
			continue
		}
		link := linker.Link(x)
		switch joins += len(link.Joins); {
		case link.Parent != "":
			turns++
		case link.SpawnedBy != "":
			spawns++
		default:
			sessions++
		}
	}
	_, err = fmt.Println(exchanges, sessions, turns, spawns, joins)
	return err
}

// writeSessions makes a capture in which 200 sessions are alive at a time, and
// returns the size of its requests.
func writeSessions(dir string, sessions int) (size int, err error) {
	const alive = 200
	w, err := capture.Create(dir, capture.Run{Kind: capture.ProxyRun}, capture.WriterOptions{})
	if err != nil {
		return 0, err
	}
	rng, start := rand.New(rand.NewPCG(5, 5)), time.Now().Add(-24*time.Hour)
	root, child := newHarness(rng), newHarness(rng)
	number := uint64(0)
	for first := 0; first < sessions; first += alive {
		live := make([]agentSession, min(alive, sessions-first))
		for turn := range sessionSize {
			for i := range live {
				x := live[i].next(rng, turn, root, child)
				x.Number, x.Due = number, start.Add(time.Duration(i)*10*time.Millisecond)
				x.Start, number, size = x.Due, number+1, size+len(x.Request.Body)
				w.Write(x)
			}
			if start = start.Add(3 * time.Second); w.Flush() != nil {
				return 0, w.Close()
			}
		}
	}
	return size, w.Close()
}

// A harness is what all requests of one kind of agent begin and end with.
type harness struct{ head, tail string }

func newHarness(rng *rand.Rand) harness {
	var tools []string
	for i := range 30 {
		tools = append(tools, fmt.Sprintf(`{"type":"function","function":{"name":"tool%d","description":%s,"parameters":{"type":"object",`+
			`"properties":{"path":{"type":"string"},"text":{"type":"string"},"limit":{"type":"integer"}},"required":["path"]}}}`, i, jsonText(lines(rng, 700))))
	}
	return harness{
		`{"model":"m","messages":[{"role":"system","content":` + jsonText(lines(rng, 25_000)) + `}`,
		`],"tools":[` + strings.Join(tools, ",") + `],"stream":true}`,
	}
}

// lines returns text with the quotes and line breaks that make JSON slow to pass over.
func lines(rng *rand.Rand, size int) string {
	var b strings.Builder
	for b.Len() < size {
		fmt.Fprintf(&b, "%s(\"%s\");\n", prose(rng, 40), prose(rng, 15))
	}
	return b.String()
}

func jsonText(s string) string {
	data, _ := json.Marshal(s)
	return string(data)
}

// An agentSession holds the messages of its root and its sub-agent.
type agentSession struct {
	root, child []byte
}

// next returns the session's exchange of that number, and adds its reply and what
// follows that to the history.
func (s *agentSession) next(rng *rand.Rand, number int, root, child harness) *capture.Exchange {
	add := func(history *[]byte, format string, args ...any) {
		*history = fmt.Appendf(*history, ","+format, args...)
	}
	h, history := root, &s.root
	if number > spawnTurn && number <= spawnTurn+childTurns {
		h, history = child, &s.child
	}
	if number == 0 {
		add(history, `{"role":"user","content":%s}`, jsonText(lines(rng, 500)))
	}
	request := slices.Concat([]byte(h.head), *history, []byte(h.tail))

	if number == spawnTurn+childTurns || number == sessionSize-1 {
		text := lines(rng, 600)
		add(&s.root, `{"role":"tool","tool_call_id":"task","content":%s}`, jsonText("<result>"+text+"</result>"))
		return streamed(request, text, "", "")
	}
	text, argument, id := lines(rng, 200), lines(rng, 200), fmt.Sprintf("call_%x", rng.Uint64())
	arguments := `{"text":` + jsonText(argument) + `}`
	add(history, `{"role":"assistant","content":%s,"tool_calls":[{"id":%q,"type":"function","function":{"name":"tool1","arguments":%s}}]}`, jsonText(text), id, jsonText(arguments))
	if number == spawnTurn {
		add(&s.child, `{"role":"user","content":%s}`, jsonText(argument))
	} else {
		add(history, `{"role":"tool","tool_call_id":%q,"content":%s}`, id, jsonText(lines(rng, 4600)))
	}
	return streamed(request, text, id, arguments)
}

// streamed returns an exchange whose reply has a frame for every four bytes.
func streamed(request []byte, text, callID, arguments string) *capture.Exchange {
	reply := capture.Reply{Status: 200, Header: []capture.Header{{Name: "Content-Type", Value: "text/event-stream"}}, Streamed: true}
	frame := func(delta, reason string) {
		before := len(reply.Body)
		reply.Body = fmt.Appendf(reply.Body, `data: {"id":"chatcmpl-%x","object":"chat.completion.chunk","created":1772366400,"model":"m",`+
			`"choices":[{"index":0,"delta":%s,"logprobs":null,"finish_reason":%s}]}`+"\n\n", len(request), delta, reason)
		reply.End += 5 * time.Millisecond
		reply.Finish = reply.End
		reply.Chunks = append(reply.Chunks, capture.Chunk{At: reply.End, Size: len(reply.Body) - before})
		reply.Events = append(reply.Events, capture.Event{At: reply.End})
	}
	for token := range slices.Chunk([]byte(text), 4) {
		frame(`{"content":`+jsonText(string(token))+`}`, "null")
	}
	reason := `"stop"`
	if callID != "" {
		reason = `"tool_calls"`
		frame(`{"tool_calls":[{"index":0,"id":"`+callID+`","type":"function","function":{"name":"tool1"}}]}`, "null")
	}
	for token := range slices.Chunk([]byte(arguments), 4) {
		frame(`{"tool_calls":[{"index":0,"function":{"arguments":`+jsonText(string(token))+`}}]}`, "null")
	}
	frame("{}", reason)
	reply.Size = int64(len(reply.Body))
	return &capture.Exchange{
		Dialect: "chat", Model: "m", Outcome: capture.OK, Reply: reply,
		Request: capture.Request{Method: "POST", Target: "/v1/chat/completions", Size: int64(len(request)), Body: request},
	}
}
