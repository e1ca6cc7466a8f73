package session

import (
	"fmt"
	"html"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tokentape/tokentape/capture"
)

const (
	job     = "Survey the coast, and write a report."
	north   = "Count the lighthouses in the north.\nSay which of them are \"dark\" & why."
	south   = "List the ferries in the south.\nSay which of them are \"dark\" & why."
	counted = "There are eleven lighthouses.\nTwo <old> ones are dark, at Næs & Ærø."
	listed  = "Three ferries leave before seven.\nTwo <old> ones are dark, at Næs & Ærø."
)

var wrappers = map[string]func(string) string{
	"bare":     func(s string) string { return s },
	"tags":     func(s string) string { return "<note id=\"7\">\n<result>" + html.EscapeString(s) + "</result></note>" },
	"JSON":     func(s string) string { return jsonOf(object{"status": object{"completed": s}}) },
	"ASCII":    func(s string) string { return `{"text": ` + strconv.QuoteToASCII(s) + `}` },
	"sentence": func(s string) string { return "From another agent: " + s + " Go on from there." },
}

func TestAParentThatBlocks(t *testing.T) {
	for name, wrap := range wrappers {
		t.Run(name, func(t *testing.T) {
			inEveryForm(t, func(s *script) {
				a := s.root("A", job)
				a.send(0, look("maps of the coast"))
				a.results("none").send(2, delegate(north, south))
				b, c := a.child("B", wrap(north)), a.child("C", wrap(south))
				b.send(3.1, look("lights"), "spawn A2")
				c.send(3.2, text(listed), "spawn A2")
				b.results("11").send(5, text(counted))
				a.results(wrap(counted), wrap(listed)).send(7, text("Done."), "join B2", "join C1")
				a.user("Thanks").send(20, text("Bye."))
			})
		})
	}
}

func TestAParentThatGoesOn(t *testing.T) {
	for name, wrap := range wrappers {
		t.Run(name, func(t *testing.T) {
			inEveryForm(t, func(s *script) {
				a := s.root("A", job)
				a.send(0, delegate(north, south))
				a.results("started", "started").send(1.05, look("tides"))
				b, c := a.child("B", north), a.child("C", south)
				b.send(1.1, text(counted), "spawn A1")
				c.send(1.2, text(listed), "spawn A1")
				// Both have ended, and their results are half alike.
				a.results("high").send(3, text("I am waiting."))
				a.user(wrap(listed)).send(5, look("wait"), "join C1")
				a.results(wrap(counted)).send(7, text("Done."), "join B1")
				a.user(wrap(counted)).send(9, text("I know."))
			})
		})
	}
}

func TestThinkRunsFromTheLastEnd(t *testing.T) {
	for _, api := range []string{"chat", "responses", "messages"} {
		s := &script{form: form{api: api}}
		a := s.root("A", job)
		a.send(0, delegate(north))
		a.child("B", north).send(1.25, text(counted), "spawn A1")
		a.results(counted).send(3, text("Done."), "join B1")
		a.user("More").send(10, text("No."))
		links := s.check(t, new(Linker))
		for name, want := range map[string]Link{
			"A1": {Evidence: Alone},
			"B1": {Evidence: ByQuote, Think: 250 * time.Millisecond},
			"A2": {Evidence: ByQuote, Think: 750 * time.Millisecond},
			// The system prompt, the task, the call and its result come first.
			"A3": {Evidence: ByQuote, Think: 6 * time.Second, ReplyTurn: 4},
		} {
			if got := links[name]; got.Evidence != want.Evidence || got.Think != want.Think || got.ReplyTurn != want.ReplyTurn {
				t.Errorf("%s: %s has %+v, want %+v", api, name, got, want)
			}
		}
	}
}

func TestScripts(t *testing.T) {
	long := func(word string) string {
		var b strings.Builder
		for i := range 300 {
			fmt.Fprintf(&b, "This is line %d about %s.\n", i, word)
		}
		return b.String()
	}
	label := func(c *client, name, value string) *client {
		c.labels = []capture.Label{{Name: name, Value: value}}
		return c
	}
	for name, write := range map[string]func(s *script){
		"grandchildren": func(s *script) {
			a := s.root("A", job)
			a.send(0, delegate(north))
			b := a.child("B", north)
			b.send(2, delegate(south), "spawn A1")
			b.child("C", south).send(4, text(listed), "spawn B1")
			b.results(listed).send(6, text(counted), "join C1")
			a.results(counted).send(8, text("Done."), "join B2")
		},
		"children one after the other": func(s *script) {
			a := s.root("A", job)
			a.send(0, delegate(north, south))
			a.child("B", north).send(1, text(counted), "spawn A1")
			a.child("C", south).send(600, text(listed), "spawn A1")
			a.results(counted, listed).send(602, text("Done."), "join B1", "join C1")
		},
		"a child that starts while the reply still streams": func(s *script) {
			a := s.root("A", job)
			a.send(0, delegate(north, south)).x.Reply.Events = []capture.Event{{At: 200 * time.Millisecond}}
			a.child("B", north).send(0.5, text(counted), "spawn A1")
		},
		"a child that is given more to do": func(s *script) {
			a := s.root("A", job)
			a.send(0, delegate(north))
			b := a.child("B", north)
			b.send(2, text(counted), "spawn A1")
			a.results(counted).send(4, delegate(south), "join B1")
			b.user(south).send(6, text(listed), "spawn A2")
			a.results(listed).send(8, text("Done."), "join B2")
		},
		"a child that inherits the history": func(s *script) {
			a := s.root("A", job)
			a.send(0, text("Shall I?"))
			b := *a
			a.user("Yes").send(2, delegate(north))
			b.name, b.turns, b.last, b.history = "B", 0, "", b.history[:2:2]
			b.user(north).send(4, text(counted), "spawn A2")
			a.results(counted).send(6, text("Done."), "join B1")
		},
		"long texts, and one cut short": func(s *script) {
			a := s.root("A", job)
			a.send(0, delegate(long("east"), long("west")))
			a.results("started", "started").send(1, text("I am waiting."))
			a.child("B", "Task:\n"+long("east")).send(1.1, text(long("sun")), "spawn A1")
			a.child("C", long("west")).send(1.2, text(long("moon")), "spawn A1")
			a.user(long("moon")).send(3, text("One more."), "join C1")
			a.user(long("sun")[:2000]+"[cut]").send(5, text("Done."), "join B1")
		},
		"no text to quote": func(s *script) {
			a := s.root("A", job)
			a.send(0, delegate(north, south))
			a.results("started", "started").send(1, look("wait"))
			a.child("B", north).send(1.1, text(""), "spawn A1")
			a.child("C", south).fail(4, 400, "spawn A1")
			a.results("one ended").send(3, look("wait"), "join B1")
			a.results("one failed").send(6, text("Done."), "join C1")
		},
		"a result in other words": func(s *script) {
			a := s.root("A", job)
			a.send(0, delegate(north))
			a.child("B", north).send(2, text(counted), "spawn A1")
			a.results("See report.txt").send(4, text("Done."), "join B1")
		},
		"a child between two turns is not waited for": func(s *script) {
			a := s.root("A", job)
			a.send(0, delegate(north))
			b := a.child("B", north)
			b.send(1, look("all the lights"), "spawn A1")
			a.results("started").send(2.1, text("I am waiting."))
			b.results("11").send(2.2, text(counted))
			a.user(counted).send(4, text("Done."), "join B2")
		},
		"a check for approval": func(s *script) {
			a := s.root("A", job)
			a.send(0, delegate(north))
			check := a.child("K", "May this run? "+jsonOf(object{"task": north}))
			check.system, check.tools = "You approve calls.", nil
			check.send(1, text("It is harmless."), "spawn A1")
			a.child("B", north).send(2, text(counted), "spawn A1")
			a.results(counted).send(4, text("Done."), "join B1", "join K1")
		},
		"retries": func(s *script) {
			a := s.root("A", job)
			a.fail(0, 429)
			a.send(2, delegate(north))
			b := a.child("B", north)
			b.fail(4, 503, "spawn A2")
			b.send(6, text(counted))
			a.results(counted).fail(8, 500, "join B2")
			a.fail(10, 500)
			a.send(12, text("Done."))
			a.user("Thanks").send(14, text("Bye."))
		},
		"a first message that is refreshed, and a result that is dropped": func(s *script) {
			a := s.root("A", job)
			a.send(0, look("maps"))
			a.results("none").send(2, text("None."))
			a.history[0].text += " It is Tuesday."
			a.user("Again").send(4, look("charts"))
			a.history[2].text = "[dropped]"
			a.results("one").send(6, text("One."))
		},
		"a refused request is not retried": func(s *script) {
			s.root("A", job).fail(0, 400)
			s.root("B", job).fail(2, 400)
		},
		"a reply that was cut off or lost": func(s *script) {
			a := s.root("A", job)
			a.send(0, text("The coast is long and")).x.Outcome = capture.Cancelled
			a.history[1].text = "The coast"
			a.user("Shorter").send(2, text("Long.")).x.Lost.ReplyBody = true
			a.user("Thanks").send(4, text("Bye."))
		},
		"another user's task is no quote": func(s *script) {
			a, b := s.root("A", job), s.root("B", job)
			b.system += " It is Monday."
			a.send(0, delegate(job))
			b.send(1.1, text("No."))
			a.child("C", job).send(1.2, text(counted), "spawn A1")
		},
		"nor is a path or a name": func(s *script) {
			a := s.root("A", job)
			a.send(0, look("/home/someone/project"))
			a.results("none").send(2, look("San Francisco"))
			b := s.root("B", "<cwd>/home/someone/project</cwd>")
			b.tools = nil
			b.send(3.1, text("Yes."))
			s.root("C", "Plan a trip to: San Francisco").send(3.2, text("No."))
		},
		"nor a call that was answered long ago": func(s *script) {
			a := s.root("A", job)
			a.send(0, delegate(north))
			a.results("refused").send(2, text("Done."))
			b := a.child("B", north)
			b.session = "B1"
			b.send(100, text(counted))
		},
		"equal replies go to different users": func(s *script) {
			a, b := s.root("A", job), s.root("B", job)
			a.send(0, text("Yes."))
			b.send(0.5, text("Yes."))
			b.user("More").send(2, text("No."))
			a.user("More").send(3, text("No."))
		},
		"labels tell users apart": func(s *script) {
			a, b := label(s.root("A", job), "user", "a"), label(s.root("B", job), "user", "b")
			a.send(0, text("Yes."))
			b.send(0.5, text("Yes."))
			a.user("More").send(2, delegate(north))
			b.user("More").send(2.5, delegate(north))
			b.child("D", north).send(3.6, text(counted), "spawn B2")
			a.child("C", north).send(3.7, text(counted), "spawn A2")
		},
		"a label names the session": func(s *script) {
			a, b := label(s.root("A", job), "task", "t1").as("t1"), label(s.root("B", "Something else"), "task", "t1").as("t1")
			a.send(0, text("Yes."))
			a.user("More").send(2, text("No."))
			b.send(4, text("Why?"), "spawn A2")
			c := label(s.root("C", job), "task", "t2").as("t2")
			c.history = a.history[:3:3]
			c.send(6, text("No."))
		},
		"ids of agents, and a title": func(s *script) {
			title, a := s.root("T", "Name this: "+job).as("a", "agent", "a"), s.root("A", job).as("a", "agent", "a")
			title.system, title.tools = "You write titles.", nil
			title.send(0, text("A survey"))
			a.send(1.5, delegate(north))
			a.child("B", "A task in other words").as("a", "agent", "b", "parent", "a").send(3, text(counted), "spawn A1")
			a.results(counted).send(5, text("Done."), "join B1")
			title.last, title.history = "", title.history[:1]
			title.send(7, text("A finished survey"), "spawn A2")
		},
		"ids of agents without parents": func(s *script) {
			a := s.root("A", job).as("a", "agent", "a")
			a.send(0, delegate(north))
			s.root("Z", north).as("z", "agent", "z").send(1.1, text("No."))
			a.child("B", north).as("a", "agent", "b").send(1.2, text(counted), "spawn A1")
		},
		"ids of a tree, and an inherited history": func(s *script) {
			a := s.root("A", job).as("s", "session", "s", "agent", "s")
			a.send(0, delegate(north))
			b := a.child("B", "").as("s", "session", "s", "agent", "b", "parent", "s")
			b.history = a.history[:2:2]
			b.user(north)
			a.results("started").send(1, look("wait"))
			b.send(2.5, text(counted), "spawn A1")
			a.results(counted).send(4, text("Done."), "join B1")
		},
		"a session's id, and its sub-agents' own": func(s *script) {
			for i, name := range []string{"s", "t"} {
				a := s.root("A"+name, job).as(name, "session", name)
				a.send(float64(i)/10, delegate(north))
				a.child("B"+name, north).as(name, "session", name, "agent", "helper").send(2-float64(i)/10, text(counted), "spawn A"+name+"1")
				a.results(counted).send(4, text("Done."), "join B"+name+"1")
			}
		},
		"ids hold a thread whose history is rewritten": func(s *script) {
			a := s.root("A", job).as("a", "agent", "a")
			a.send(0, look("maps"))
			a.system += " It is noon."
			a.results("none").send(2, look("charts")).x.Request.Body = nil
			a.system += " It is late."
			a.results("none").send(4, text("None."))
			a.history[len(a.history)-1].text = "None, alas."
			a.user("Why?").send(6, text("Who knows."))
		},
		"no live reply goes into a rewritten history": func(s *script) {
			a := s.root("A", job).as("a", "agent", "a")
			a.send(0, text("One."))
			a.user("Next").send(2, text("Two."))
			a.history, a.last = a.history[2:], ""
			a.user("Next").send(4, text("Three."), "join A2")
		},
		"a replay's sessions stay": func(s *script) {
			for _, name := range []string{"A", "B"} {
				a := s.root(name, job).as("copy " + name)
				a.send(0, text("Live.")).x.Session = a.session
				a.history[1].text = "Recorded."
				a.user("More").send(2, text("No.")).x.Session = a.session
			}
		},
	} {
		t.Run(name, func(t *testing.T) { inEveryForm(t, write) })
	}
}

func TestStatefulTurns(t *testing.T) {
	for _, shaped := range []bool{false, true} {
		s := &script{form: form{"responses", shaped}}
		a, z := s.root("A", job), s.root("Z", job)
		a.stateful, z.stateful = true, true
		a.send(0, delegate(north))
		z.send(0.5, text("No."))
		a.child("B", north).send(2, text(counted), "spawn A1")
		a.results(counted).fail(4, 503, "join B1")
		a.last = "A1"
		a.send(6, text("Done."), "join A2")
		z.user("Why?").send(7, text("Because."))
		if got := s.check(t, new(Linker))["Z2"]; got.Evidence != ByReplyID || got.ReplyTurn != 0 {
			t.Errorf("Z2 has %+v", got)
		}
	}
}

// Only bodies show a quote that no punctuation sets off, or one of a few letters.
func TestQuotesThatOnlyBodiesShow(t *testing.T) {
	s := &script{form: form{api: "chat"}}
	a := s.root("A", job)
	a.send(0, delegate("count the lights"))
	a.results("started").send(1, look("wait"))
	a.child("B", "Your task is to count the lights").send(1.1, text("11"), "spawn A1")
	a.results("not yet").send(3, look("wait"))
	a.results("It said 11 and left").send(5, text("Done."), "join B1")
	s.check(t, new(Linker))
}

// The model answers all alike, so only the ids of its tool calls differ.
func TestManyUsersWithOneTask(t *testing.T) {
	inEveryForm(t, func(s *script) {
		rng := rand.New(rand.NewPCG(1, 2))
		for user := range 40 {
			name, at := fmt.Sprint("U", user, "-"), rng.Float64()
			after := func(pause float64) float64 {
				at += 1 + pause
				return at
			}
			a := s.root(name, job)
			a.send(at, look(job))
			a.results("none").send(after(rng.Float64()), delegate(north))
			b := a.child("child of "+name, north)
			b.send(after(0.1), look("lights"), "spawn "+a.last)
			b.results("11").send(after(rng.Float64()), text(counted))
			a.results(counted).send(after(rng.Float64()), text("Done."), "join "+b.last)
			a.user("Thanks").send(after(rng.Float64()), text("Bye."))
		}
	})
}

func TestALabelThatNoExchangeHas(t *testing.T) {
	s := &script{form: form{api: "chat"}}
	a := s.root("A", job)
	a.labels = []capture.Label{{Name: "user", Value: "u"}, {Name: "tenant", Value: "t"}}
	a.send(0, text("Yes."))
	l := &Linker{By: "usr"}
	s.check(t, l)
	if err := l.Check(); err == nil || !strings.Contains(err.Error(), `"usr"; there are tenant, user`) {
		t.Errorf("got %v", err)
	}
}

// FuzzLink sends each body twice, so that the second is read from memory.
func FuzzLink(f *testing.F) {
	for _, api := range []string{"chat", "responses", "messages"} {
		s := &script{form: form{api: api}}
		a := s.root("A", job)
		a.send(0, delegate(north))
		x := a.results(counted).send(2, delegate(job)).x
		f.Add(api, x.Request.Body, x.Reply.Body)
	}
	f.Add("responses", []byte(`{"input":"hello"}`), []byte(`{"output":[]}`))
	f.Add("chat", []byte(`{"messages":[{"role":"user"} ,{}],"messages":[{"role":"assistant"}]}`), []byte(`{}`))
	f.Add("chat", []byte(`{"turns":[{"role":"user","parts":[{"blocks":[[`), []byte(nil))
	f.Fuzz(func(t *testing.T, api string, request, reply []byte) {
		var l Linker
		x := &capture.Exchange{Dialect: api, Request: capture.Request{Body: request}, Reply: capture.Reply{Status: 200, Body: reply}}
		l.Link(x)
		first := l.outline(x)
		first.texts.phrases(promptReach)
		fresh := new(Linker).outline(x)
		if first.whole != fresh.whole || first.next != fresh.next {
			t.Errorf("from memory %+v, afresh %+v", first, fresh)
		}
		x.Request.Shape = request
		l.Link(x)
	})
}
