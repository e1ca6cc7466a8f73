package datasets

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tokentape/tokentape/internal/skip"
)

// traceLabKind is the University of Washington's TraceLab: a row for each call of a
// coding agent. It has neither hashes nor links, so both are worked out from the
// whole file before its first sample.
var traceLabKind = &kind{
	name:  "tracelab",
	timed: true,
	is:    func(r *row) bool { return r.has("session_id", "input_tokens_total", "timing_events") },
	read:  readTraceLab,
}

const traceLabBlock = 16

// A round is what is kept of each row between the two readings.
type round struct {
	interval
	thread *traceLabThread
	// Of the prompt's whole blocks, the first cached are those of from, an earlier round.
	blocks, cached int
	from           *round
	firstID        int64
}

type traceLabThread struct {
	name, owner string
	// opening stands for the system prompt and tools that the first round found cached.
	opening round
	rounds  []*round
	parent  string
	// spawned is when it first started a sub-agent.
	spawned time.Duration
}

// A spawnWindow is the time in which a thread's tool call had a sub-agent at work.
type spawnWindow struct {
	interval
	thread *traceLabThread
}

type traceLabSurvey struct {
	once sync.Once
	rows []*round // nil for a row that is skipped
	err  error
}

func readTraceLab(dec *rowDecoder, r *row, s *Sample) error {
	survey := &dec.rounds
	survey.once.Do(func() { survey.rows, survey.err = surveyTraceLab(dec.Dataset) })
	if _, err := readRound(r, s); err != nil || survey.err != nil {
		return cmp.Or(err, survey.err)
	}
	if s.Row >= len(survey.rows) || survey.rows[s.Row] == nil {
		return errors.New("the file changed while it was read")
	}
	this := survey.rows[s.Row]
	s.ParentSession, s.BlockSize, s.HashIDs = this.thread.parent, traceLabBlock, make([]int64, this.blocks)
	for end := this.blocks; end > 0; end, this = this.cached, this.from {
		for i := this.cached; i < end; i++ {
			s.HashIDs[i] = this.firstID + int64(i)
		}
	}
	return nil
}

// readRound takes a request to have left at its last input, and to have ended at its last output.
func readRound(r *row, s *Sample) (*round, error) {
	if err := cmp.Or(r.need("session_id", "timing_events"), r.lengths("input_tokens_total", "output_tokens", s)); err != nil {
		return nil, err
	}
	var lastInput, firstOutput, lastOutput time.Duration
	for _, event := range r.unpacked(r.get("timing_events")).items() {
		if event.get("timestamp").isEmpty() {
			continue
		}
		at, err := event.instant("timestamp", time.Second)
		if err != nil {
			return nil, err
		}
		switch event.get("event_type").label() {
		case "user_message", "tool_result":
			lastInput = max(lastInput, at)
		case "reasoning", "text", "tool_call":
			firstOutput, lastOutput = min(cmp.Or(firstOutput, at), at), max(lastOutput, at)
		}
	}
	if s.At = cmp.Or(lastInput, firstOutput); s.At == 0 {
		return nil, skip.For("no time")
	}
	s.Duration, s.Session, s.Model = max(0, lastOutput-s.At), r.get("session_id").label(), r.get("model").label()
	cached, err := r.anyCount("prefix_tokens")
	return &round{
		interval: interval{s.At, s.At + s.Duration}, blocks: s.InputTokens / traceLabBlock, cached: min(cached, s.InputTokens) / traceLabBlock,
	}, err
}

// surveyTraceLab stops at a broken row, for which the second reading fails in its turn.
func surveyTraceLab(d *Dataset) (rows []*round, err error) {
	threads, windows := map[string]*traceLabThread{}, map[string][]spawnWindow{}
	for r, err := range d.rows {
		if err != nil {
			break
		}
		var s Sample
		r.unpackedValues = 0
		this, err := readRound(r, &s)
		if err != nil && !errors.Is(err, ErrSkipped) || d.ctx.Err() != nil {
			break
		}
		if rows = append(rows, this); err != nil {
			continue
		}
		t := threads[s.Session]
		if t == nil {
			t = &traceLabThread{name: s.Session, owner: fmt.Sprintf("%q %q %q", r.get("provider").label(), r.get("user").label(), r.get("project").label())}
			t.opening = round{blocks: maxTokens, firstID: ownIDs(t.owner, s.Model)}
			threads[t.name] = t
		}
		this.thread, t.rounds = t, append(t.rounds, this)
		windows[t.owner] = addWindows(windows[t.owner], r, t)
	}
	for _, t := range threads {
		if d.ctx.Err() != nil {
			break
		}
		t.sharePrefixes()
		t.findParent(windows[t.owner])
	}
	return rows, context.Cause(d.ctx)
}

// addWindows notes a round's calls for sub-agents. Claude's Task, now Agent, lasts as
// long as its sub-agent. Codex's spawn_agent returns at once, and wait_agent waits.
func addWindows(windows []spawnWindow, r *row, t *traceLabThread) []spawnWindow {
	for _, tool := range r.unpacked(r.get("tools")).items() {
		name := tool.get("tool_name").label()
		if !slices.Contains([]string{"Task", "Agent", "spawn_agent", "wait_agent"}, name) {
			continue
		}
		call, err := tool.interval("emitted_at", "result_at", time.Second)
		switch {
		case err != nil:
		case name != "wait_agent":
			t.spawned = cmp.Or(t.spawned, call.start)
			windows = append(windows, spawnWindow{call, t})
		case t.spawned != 0:
			windows = append(windows, spawnWindow{interval{t.spawned, call.end}, t})
		}
	}
	return windows
}

// sharePrefixes makes each prompt begin with as much of the one before as was cached.
func (t *traceLabThread) sharePrefixes() {
	slices.SortStableFunc(t.rounds, func(a, b *round) int { return cmp.Compare(a.start, b.start) })
	previous := &t.opening
	for i, this := range t.rounds {
		this.cached, this.from, this.firstID = min(this.cached, previous.blocks), previous, ownIDs(t.name, i)
		for this.from.from != nil && this.from.cached >= this.cached {
			this.from = this.from.from
		}
		previous = this
	}
}

// findParent takes the shortest window of the same user and project that holds the whole thread.
func (t *traceLabThread) findParent(windows []spawnWindow) {
	start, end := t.rounds[0].start, t.rounds[len(t.rounds)-1].end
	var shortest time.Duration
	for _, w := range windows {
		if w.thread != t && w.start <= start && end <= w.end && (t.parent == "" || w.end-w.start < shortest) {
			t.parent, shortest = w.thread.name, w.end-w.start
		}
	}
}
