package compare

import (
	"cmp"
	"hash/maphash"
	"strconv"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// A ledger numbers the requests of both sides, so that a request has one number
// wherever it was served. There may be millions, so each id is kept once, and in
// nothing that the collector has to scan.
type ledger struct {
	// numbers goes by a hash of the id. Two of a million ids have the same one in
	// one comparison of 30 million, and then count as one request in the pairs.
	numbers map[uint64]int32
	seed    maphash.Seed
	// ids holds the ids end to end, and ends says where each stops.
	ids  []byte
	ends []int

	models       []string
	modelNumbers map[string]int32
}

func newLedger() *ledger {
	return &ledger{numbers: map[uint64]int32{}, seed: maphash.MakeSeed(), modelNumbers: map[string]int32{}}
}

// appendID writes what is the same for an exchange and for every replay of it.
func appendID(id []byte, x *capture.Exchange) []byte {
	if x.Origin == nil {
		return strconv.AppendUint(append(append(id, x.Run...), '/'), x.Number, 10)
	}
	if id = append(id, x.Origin.ID...); x.Origin.Loop > 0 {
		id = append(strconv.AppendInt(append(id, " (loop "...), int64(x.Origin.Loop), 10), ')')
	}
	return id
}

func (l *ledger) hash(x *capture.Exchange) uint64 {
	var room [64]byte
	return maphash.Bytes(l.seed, appendID(room[:0], x))
}

// find returns the number of the exchange's request, if it has one.
func (l *ledger) find(x *capture.Exchange) (int, bool) {
	number, found := l.numbers[l.hash(x)]
	return int(number), found
}

func (l *ledger) enter(x *capture.Exchange) int {
	number, found := l.find(x)
	if !found {
		number = len(l.ends)
		l.numbers[l.hash(x)] = int32(number)
		l.ids = appendID(l.ids, x)
		l.ends = append(l.ends, len(l.ids))
	}
	return number
}

func (l *ledger) id(number int) []byte {
	if number == 0 {
		return l.ids[:l.ends[0]]
	}
	return l.ids[l.ends[number-1]:l.ends[number]]
}

func (l *ledger) model(name string) int32 {
	number, found := l.modelNumbers[name]
	if !found {
		number = int32(len(l.models))
		l.modelNumbers[name], l.models = number, append(l.models, name)
	}
	return number
}

// pairFigures are those that a request has one value of, in order of preference.
var pairFigures = [...]measure.Figure{measure.FigureTTFT, measure.FigureE2EL, measure.FigureTPOT}

// A request is what one side's runs saw of one request of the trace.
type request struct {
	// at is when it was due, from the beginning of its run.
	at           time.Duration
	model, input int32
	sums         [len(pairFigures)]float32
	counts       [len(pairFigures)]uint16
	// unserved says that in some run it failed or its client gave up.
	sent, unserved bool
}

func (s *Side) addRequest(l *ledger, x *capture.Exchange, runBegan time.Time) {
	number := l.enter(x)
	if missing := number + 1 - len(s.requests); missing > 0 {
		s.requests = append(s.requests, make([]request, missing)...)
	}
	r := &s.requests[number]
	if !r.sent {
		*r = request{sent: true, model: l.model(x.Model), at: max(x.Due.Sub(runBegan), 0)}
	}
	r.input = cmp.Or(r.input, int32(x.Usage.Input.Tokens))
	if _, gaveUp := measure.GaveUp(x); gaveUp || measure.Failed(x) {
		r.unserved = true
	}
	for i, f := range pairFigures {
		if value, ok := f.Of(x); ok && r.counts[i] < 1<<16-1 {
			r.sums[i] += float32(measure.Milliseconds(value))
			r.counts[i]++
		}
	}
}

func (r *request) mean(figure int) measure.Number {
	return measure.Ratio(float64(r.sums[figure]), float64(r.counts[figure]))
}
