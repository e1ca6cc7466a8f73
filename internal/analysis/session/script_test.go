package session

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/shape"
)

// A script writes down what clients send, and the links that they truly have.
type script struct {
	form  form
	steps []*step
	calls int
}

// A form is how a script goes over the wire and into a capture.
type form struct {
	api    string
	shaped bool
}

// A said is a message. A tool's has the id of the call that it answers.
type said struct {
	role, text, callID string
	calls              []use
}

type use struct{ id, name, arguments string }

// A step is an exchange. It takes a second, and is named by its client and turn.
type step struct {
	name    string
	x       *capture.Exchange
	session string
	want    []string
}

type client struct {
	script       *script
	name, system string
	tools        []string
	history      []said
	turns        int
	// session is the name of the first step of its session, or what names that.
	session string
	// last is the step that its next is the turn after.
	last   string
	ids    []capture.ClientID
	labels []capture.Label
	// previous is the reply whose id it sends in place of its history, if it is stateful.
	stateful bool
	previous string
}

func (s *script) root(name, task string) *client {
	c := &client{script: s, name: name, system: "You lead a team.", tools: []string{"look", "delegate"}, session: name + "1"}
	return c.user(task)
}

func (c *client) child(name, prompt string) *client {
	child := &client{script: c.script, name: name, system: "You do one task.", tools: []string{"look"}, session: c.session, labels: c.labels}
	return child.user(prompt)
}

func (c *client) user(text string) *client {
	c.history = append(c.history, said{role: "user", text: text})
	return c
}

func (c *client) results(texts ...string) *client {
	calls := c.history[len(c.history)-1].calls
	for i, text := range texts {
		c.history = append(c.history, said{role: "tool", text: text, callID: calls[i].id})
	}
	return c
}

// as gives the client ids, from pairs of a role and a hash.
func (c *client) as(session string, pairs ...string) *client {
	c.session = session
	for pair := range slices.Chunk(pairs, 2) {
		c.ids = append(c.ids, capture.ClientID{Role: capture.IDRole(pair[0]), Hash: pair[1]})
	}
	return c
}

func text(s string) said { return said{role: assistant, text: s} }

func look(query string) said {
	return said{role: assistant, calls: []use{{name: "look", arguments: jsonOf(object{"query": query})}}}
}

func delegate(tasks ...string) said {
	reply := text("I will hand this on.")
	for _, task := range tasks {
		reply.calls = append(reply.calls, use{name: "delegate", arguments: jsonOf(object{"task": task, "type": "general-purpose"})})
	}
	return reply
}

// send adds a step at a second. Besides its turn, it has links such as "spawn A1" and "join B2".
func (c *client) send(second float64, reply said, links ...string) *step {
	s := c.script
	reply.calls = slices.Clone(reply.calls)
	for i := range reply.calls {
		s.calls++
		reply.calls[i].id = fmt.Sprint("call_", s.calls)
	}
	c.turns++
	one := &step{name: fmt.Sprint(c.name, c.turns), session: c.session, want: links}
	if c.last != "" {
		one.want = append(one.want, "turn "+c.last)
	}
	start := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC).Add(time.Duration(second*1000) * time.Millisecond)
	one.x = &capture.Exchange{
		Run: one.name, Due: start, Start: start, Dialect: s.form.api, Outcome: capture.OK, Labels: c.labels,
		IDs:     capture.IDs{Client: c.ids, Reply: "resp_" + one.name, PreviousReply: c.previous},
		Request: capture.Request{Body: []byte(c.request())},
		Reply:   capture.Reply{Status: 200, Body: []byte(s.stream(reply)), Finish: time.Second, End: time.Second},
	}
	s.steps, c.history, c.last = append(s.steps, one), append(c.history, reply), one.name
	if c.stateful {
		c.history, c.previous = []said{{role: "sent", calls: reply.calls}}, one.x.IDs.Reply
	}
	return one
}

// fail adds a step that gets a status, and leaves the history as it was.
func (c *client) fail(second float64, status int, links ...string) {
	history, previous := c.history, c.previous
	one := c.send(second, text(""), links...)
	one.x.Outcome, one.x.Reply.Status, one.x.Reply.Body, one.x.IDs.Reply = capture.HTTPError, status, []byte(`{"error":{"message":"no"}}`), ""
	c.history, c.previous = history, previous
}

type object = map[string]any

func jsonOf(v any) string {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// request resends reasoning at every other turn, and moves cache_control to the last message.
func (c *client) request() string {
	var list, tools []object
	for _, name := range c.tools {
		tools = append(tools, object{"name": name})
	}
	thinks := c.turns%2 == 0
	for i, m := range c.history {
		switch {
		case m.role == "sent":
		case c.script.form.api == "chat":
			list = append(list, chatMessage(m, thinks, i == len(c.history)-1))
		case c.script.form.api == "messages":
			list = append(list, anthropicMessage(m, thinks, i == len(c.history)-1))
		default:
			list = append(list, items(m, thinks)...)
		}
	}
	return jsonOf(map[string]object{
		"chat":      {"messages": append([]object{{"role": "system", "content": c.system}}, list...), "tools": tools},
		"messages":  {"messages": list, "system": c.system, "tools": tools},
		"responses": {"input": list, "instructions": c.system, "tools": tools},
	}[c.script.form.api])
}

var cached = object{"type": "ephemeral"}

func chatMessage(m said, thinks, last bool) object {
	message := object{"role": m.role, "content": m.text}
	if last {
		message["content"] = []object{{"type": "text", "text": m.text, "cache_control": cached}}
	}
	if thinks && m.role == assistant {
		message["reasoning_content"] = "Hm."
	}
	var calls []object
	for _, u := range m.calls {
		calls = append(calls, object{"id": u.id, "function": object{"name": u.name, "arguments": strings.ReplaceAll(u.arguments, `":`, `": `)}})
		message["tool_calls"] = calls
	}
	return message
}

func anthropicMessage(m said, thinks, last bool) object {
	role, blocks := m.role, []object{{"type": "text", "text": m.text}}
	if role == "tool" {
		role, blocks = "user", []object{{"type": "tool_result", "tool_use_id": m.callID, "content": m.text}}
	}
	if thinks && role == assistant {
		blocks = append([]object{{"type": "thinking", "thinking": "Hm.", "signature": "s"}, {"type": "redacted_thinking", "data": "x"}}, blocks...)
	}
	for _, u := range m.calls {
		blocks = append(blocks, object{"type": "tool_use", "id": u.id, "name": u.name, "input": json.RawMessage(u.arguments)})
	}
	if last {
		blocks[len(blocks)-1]["cache_control"] = cached
	}
	return object{"role": role, "content": blocks}
}

func items(m said, thinks bool) (list []object) {
	if m.role == "tool" {
		return []object{{"type": "function_call_output", "call_id": m.callID, "output": m.text}}
	}
	if thinks && m.role == assistant {
		list = append(list, object{"type": "reasoning", "encrypted_content": "x", "summary": []object{}})
	}
	if m.text != "" {
		list = append(list, object{"role": m.role, "content": m.text})
	}
	for _, u := range m.calls {
		list = append(list, object{"type": "function_call", "call_id": u.id, "name": u.name, "arguments": u.arguments})
	}
	return list
}

func (s *script) stream(reply said) string {
	delta := func(d object) object { return object{"choices": []object{{"index": 0, "delta": d}}} }
	frames := map[string][]object{
		"chat":      {delta(object{"reasoning_content": "Hm."}), delta(object{"content": reply.text})},
		"messages":  {{"type": "content_block_delta", "delta": object{"type": "text_delta", "text": reply.text}}},
		"responses": {{"type": "response.output_text.delta", "delta": reply.text}},
	}[s.form.api]
	for i, u := range reply.calls {
		frames = append(frames, map[string]object{
			"chat":      delta(object{"tool_calls": []object{{"index": i, "id": u.id, "function": object{"name": u.name}}}}),
			"messages":  {"type": "content_block_start", "content_block": object{"type": "tool_use", "id": u.id, "name": u.name, "input": object{}}},
			"responses": {"type": "response.output_item.added", "item": object{"type": "function_call", "call_id": u.id, "name": u.name}},
		}[s.form.api])
		for _, piece := range []string{u.arguments[:5], u.arguments[5:]} {
			frames = append(frames, map[string]object{
				"chat":      delta(object{"tool_calls": []object{{"index": i, "function": object{"arguments": piece}}}}),
				"messages":  {"type": "content_block_delta", "delta": object{"type": "input_json_delta", "partial_json": piece}},
				"responses": {"type": "response.function_call_arguments.delta", "delta": piece},
			}[s.form.api])
		}
	}
	var stream strings.Builder
	for _, frame := range frames {
		fmt.Fprintf(&stream, "data: %s\n\n", jsonOf(frame))
	}
	return stream.String()
}

// link returns each step's link by the step's name.
func (s *script) link(t *testing.T, l *Linker) map[string]Link {
	t.Helper()
	slices.SortStableFunc(s.steps, func(a, b *step) int { return a.x.Start.Compare(b.x.Start) })
	taker, links := shape.NewTaker([]byte("key"), nil), map[string]Link{}
	for _, one := range s.steps {
		x := *one.x
		if s.form.shaped && x.Request.Body != nil {
			taken, err := taker.Take(shape.Source{Request: content.RequestOf(&x), Reply: content.Answer(&x)})
			if err != nil {
				t.Fatal(err)
			}
			x.Request.Shape, x.Request.Body, x.Reply.Body = taken.JSON(), nil, nil
		}
		links[one.name] = l.Link(&x)
	}
	return links
}

// check compares the found graph with the script's.
func (s *script) check(t *testing.T, l *Linker) map[string]Link {
	t.Helper()
	links := s.link(t, l)
	for _, one := range s.steps {
		link := links[one.name]
		var got []string
		for kind, ids := range map[string][]string{"turn": {link.Parent}, "spawn": {link.SpawnedBy}, "join": link.Joins} {
			for _, id := range ids {
				if id != "" {
					got = append(got, kind+" "+strings.TrimSuffix(id, "/0"))
				}
			}
		}
		slices.Sort(got)
		slices.Sort(one.want)
		if session := strings.TrimSuffix(link.Session, "/0"); !slices.Equal(got, one.want) || session != one.session {
			t.Errorf("%s is in %s with %q, want in %s with %q", one.name, session, got, one.session, one.want)
		}
	}
	return links
}

// inEveryForm checks a script in each API, with bodies and with shapes. The label
// "task" names a session.
func inEveryForm(t *testing.T, write func(s *script)) {
	t.Helper()
	for _, api := range []string{"chat", "responses", "messages"} {
		for _, record := range []string{"full", "shape"} {
			t.Run(api+"/"+record, func(t *testing.T) {
				s := &script{form: form{api, record == "shape"}}
				write(s)
				s.check(t, &Linker{By: "task"})
			})
		}
	}
}
