package datasets

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"time"
)

// wekaKind is the agents' sessions of WEKA's kv-cache-tester and of AgentX. A row is
// a whole session, and every session starts at 0.
var wekaKind = &kind{
	name:  "weka",
	timed: true,
	is: func(r *row) bool {
		return r.has("requests") && (r.has("block_size") || r.has("hash_id_scope") || r.has("id", "models"))
	},
	readMany: readWeka,
}

// A wekaSession is a row that is being read.
type wekaSession struct {
	row       *row
	add       addSample
	name      string
	blockSize int
	// firstID is added to hash ids that mean nothing outside the session.
	firstID         int64
	agents, entries int
	stopped         bool
}

func readWeka(dec *rowDecoder, r *row, add addSample) (err error) {
	w := wekaSession{row: r, add: add, name: dec.unique(cmp.Or(r.get("id").label(), "weka"))}
	if w.blockSize, err = r.anyCount("block_size"); err != nil {
		return err
	}
	w.blockSize = cmp.Or(w.blockSize, 64)
	requests, err := w.requestsOf(r.value)
	if err := cmp.Or(err, r.need("requests")); err != nil {
		return err
	}
	switch scope := r.get("hash_id_scope").label(); scope {
	case "global":
	case "local", "":
		// The name alone would not keep apart two sources that each have a trace_0001.
		name := []any{w.name}
		for _, request := range requests {
			in, _ := request.anyCount("in")
			out, _ := request.anyCount("out")
			name = append(name, in, out)
		}
		w.firstID = ownIDs(name...)
	default:
		return fmt.Errorf(`"hash_id_scope" is %.40q; it must be "local" or "global"`, scope)
	}
	return w.thread(r.value, requests, w.name, "", 0)
}

func (w *wekaSession) requestsOf(v value) ([]value, error) {
	requests, ok := w.row.unpacked(v.get("requests")).list()
	switch w.entries += len(requests); {
	case w.entries > maxTurns:
		return nil, errManyTurns
	case w.row.unpackedValues > maxValues:
		return nil, errManyValues
	case !ok && !v.get("requests").isNull():
		return nil, errors.New(`"requests" is not a list`)
	}
	for i := range requests {
		requests[i] = w.row.unpacked(requests[i])
	}
	return requests, nil
}

// thread reads one agent's requests, whose times count from origin.
func (w *wekaSession) thread(agent value, requests []value, name, parent string, origin time.Duration) error {
	tools, toolsErr := agent.anyCount("tool_tokens")
	system, systemErr := agent.anyCount("system_tokens")
	if err := cmp.Or(toolsErr, systemErr); err != nil {
		return err
	}
	for i, request := range requests {
		at, err := request.time("t", time.Second)
		switch at += origin; {
		case err != nil:
		case at >= 1<<62:
			err = errors.New("the times add up to over a century")
		case request.get("type").label() == "subagent":
			err = w.subagent(request, name, at)
		default:
			w.stopped = !w.add(func(s *Sample) error {
				s.Session, s.ParentSession, s.At = name, parent, at
				if err := w.request(requests[i:], s); err != nil {
					return fmt.Errorf("request %d of %.80q: %w", i+1, name, err)
				}
				// A shorter prompt is a side call, such as for a title.
				if s.InputTokens > tools+system {
					s.PreambleTokens = tools + system
				}
				return nil
			})
		}
		if err != nil {
			return fmt.Errorf("request %d: %w", i+1, err)
		}
		if w.stopped {
			break
		}
	}
	return nil
}

// subagent reads the requests under a marker. Their times count from the marker in
// WEKA's files, so the first is before it, and from the session's start in AgentX's.
func (w *wekaSession) subagent(marker value, parent string, at time.Duration) error {
	requests, err := w.requestsOf(marker)
	if err != nil || len(requests) == 0 {
		return err
	}
	var origin time.Duration
	if first, _ := requests[0].time("t", time.Second); first+time.Millisecond < at {
		origin = at
	}
	w.agents++
	return w.thread(marker, requests, w.name+"/"+strconv.Itoa(w.agents), parent, origin)
}

// request reads the first of a thread's remaining requests.
func (w *wekaSession) request(rest []value, s *Sample) (err error) {
	request := rest[0]
	if err := request.lengths("in", "out", s); err != nil {
		return err
	}
	if s.Duration, err = request.anyTime("api_time", time.Second); err != nil {
		return err
	}
	if len(rest) > 1 && !rest[1].get("think_time").isNull() {
		at, _ := request.time("t", time.Second)
		next, _ := rest[1].time("t", time.Second)
		think, _ := rest[1].time("think_time", time.Second)
		switch overlap := at + s.Duration - next; {
		case request.get("api_time").isNull():
			s.Duration = max(0, next-at-think)
		case overlap > 0 && overlap <= time.Second && next > at && next%time.Second == 0:
			s.Duration -= overlap // "t" was rounded to seconds
		}
	}
	s.Model = request.get("model").label()
	err = hashIDs(w.row.unpacked(request.get("hash_ids")), w.blockSize, s)
	for i := range s.HashIDs {
		s.HashIDs[i] += w.firstID
	}
	return err
}
