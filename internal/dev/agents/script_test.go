package agents

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/tidwall/gjson"
)

const (
	root = "root"
	// prompt and followUp are the user's two turns.
	prompt   = "Survey this folder, and have two sub-agents look into the details."
	followUp = "Thank you. Please check once more that nothing has changed."
)

type subAgent struct{ name, task, result string }

var subAgents = []subAgent{
	{"alpha", "Count the lighthouses along the northern coast, and report their number.", "The northern coast has eleven lighthouses, of which two are dark."},
	{"beta", "List the ferries that leave the southern harbour before seven in the morning.", "Three ferries leave the southern harbour early, all for the islands."},
}

// An output is what the model replies: a text, or calls.
type output struct {
	text  string
	calls []call
}

type call struct{ name, arguments string }

// A step is a request that the model answered, and its true links.
type step struct {
	// Name is the agent's and the number of its turn, such as "alpha.2".
	Name      string   `json:"name"`
	Parent    string   `json:"parent,omitempty"`
	SpawnedBy string   `json:"spawned_by,omitempty"`
	Joins     []string `json:"joins,omitempty"`
	// Tokens is the count of output tokens in the reply. No two steps have the same,
	// so it finds a step's exchange even in a capture without content.
	Tokens int `json:"output_tokens"`

	agent string
}

// A script plays the model for one client, and notes the links that it causes.
//
// The root calls a tool three times, spawns both sub-agents in one reply, waits for
// their results, calls the tool and answers; then it calls it and answers again. Each
// sub-agent calls the tool and gives its result.
type script struct {
	client client
	// released lets a sub-agent's result go. Where the root goes on meanwhile, each is
	// held until the root waits for it, so that no link depends on who is faster.
	released map[string]chan struct{}

	mu     sync.Mutex
	steps  []step
	latest map[string]string
	turns  map[string]int
	// plan is what the root has yet to reply, apart from its waits.
	plan    []output
	spawner string
	joined  []string
}

func newScript(c client) *script {
	s := &script{client: c, released: map[string]chan struct{}{}, latest: map[string]string{}, turns: map[string]int{}}
	var spawn output
	for _, a := range subAgents {
		spawn.calls = append(spawn.calls, c.spawn(a))
		if s.released[a.name] = make(chan struct{}); c.wait == nil {
			close(s.released[a.name])
		}
	}
	tool := func(n int) output { return output{calls: []call{c.tool(n)}} }
	s.plan = []output{tool(1), tool(2), tool(3), spawn, tool(4), {text: "The survey is done."}, tool(5), {text: "Nothing has changed."}}
	if c.stateful {
		// The client names a previous reply only from the user's second turn on.
		s.plan = slices.Insert(s.plan[:6], 0, output{text: "Shall I begin?"})
	}
	return s
}

func (s *script) answer(ctx context.Context, request gjson.Result) (step, output) {
	now, out := s.next(request)
	if held := s.released[now.agent]; held != nil && out.calls == nil {
		select {
		case <-held:
		case <-ctx.Done():
		}
	}
	return now, out
}

func (s *script) next(request gjson.Result) (now step, out output) {
	s.mu.Lock()
	defer s.mu.Unlock()
	now.agent, now.Tokens = s.sender(request), firstTokens+len(s.steps)
	s.turns[now.agent]++
	now.Name = fmt.Sprintf("%s.%d", now.agent, s.turns[now.agent])
	switch i := slices.IndexFunc(subAgents, func(a subAgent) bool { return a.name == now.agent }); {
	case now.agent == root:
		now.Parent, out = s.latest[root], s.rootTurn(&now, request)
	case i < 0:
		out.text = "A survey"
	case s.turns[now.agent] == 1:
		now.SpawnedBy, out.calls = s.spawner, []call{s.client.tool(10 + i)}
	default:
		now.Parent, out.text = s.latest[now.agent], subAgents[i].result
	}
	s.steps, s.latest[now.agent] = append(s.steps, now), now.Name
	return now, out
}

const firstTokens = 20

func (s *script) rootTurn(now *step, request gjson.Result) output {
	for _, a := range subAgents {
		if !slices.Contains(s.joined, a.name) && strings.Contains(request.Raw, a.result) {
			s.joined, now.Joins = append(s.joined, a.name), append(now.Joins, s.latest[a.name])
		}
	}
	const maxTurns = 20
	if len(s.plan) == 0 || s.turns[root] > maxTurns {
		return output{text: "The script has ended."}
	}
	if s.spawner != "" && len(s.joined) < len(subAgents) && s.client.wait != nil {
		select {
		case <-s.released[subAgents[len(s.joined)].name]:
		default:
			close(s.released[subAgents[len(s.joined)].name])
		}
		return *s.client.wait
	}
	out := s.plan[0]
	if s.plan = s.plan[1:]; len(out.calls) == len(subAgents) {
		s.spawner = now.Name
	}
	return out
}

// sender returns the name of the agent that sent a request, or "aside" for a request
// such as one for a title. It shares no code with what is under test.
func (s *script) sender(request gjson.Result) string {
	for _, earlier := range s.steps {
		if request.Get("previous_response_id").Str == replyID(earlier) {
			return earlier.agent
		}
	}
	if !request.Get("tools.0").Exists() && !request.Get(`input.#(type=="additional_tools")`).Exists() {
		return "aside"
	}
	for _, message := range append(request.Get("input").Array(), request.Get("messages").Array()...) {
		if message.Get("role").Str != "user" && message.Get("type").Str != "agent_message" {
			continue
		}
		for _, a := range subAgents {
			if strings.Contains(message.Raw, a.task) {
				return a.name
			}
		}
	}
	return root
}

func replyID(s step) string { return fmt.Sprintf("resp_%024d", s.Tokens) }
