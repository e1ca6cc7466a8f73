package compare

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/analysis/query"
)

// A requestIndex numbers the requests of both sides, so that a request has one number
// wherever it was served. There may be millions, so each id is kept once, and in
// nothing that the collector has to scan.
type requestIndex struct {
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

func newRequestIndex() *requestIndex {
	return &requestIndex{numbers: map[uint64]int32{}, seed: maphash.MakeSeed(), modelNumbers: map[string]int32{}}
}

func (index *requestIndex) has(x *capture.Exchange) bool {
	_, found := index.find(x)
	return found
}

func (index *requestIndex) find(x *capture.Exchange) (number int, found bool) {
	n, found := index.numbers[maphash.String(index.seed, query.RequestID(x))]
	return int(n), found
}

// add returns the number of the exchange's request, and gives it one if it is new.
func (index *requestIndex) add(x *capture.Exchange) int {
	id := query.RequestID(x)
	hash := maphash.String(index.seed, id)
	number, found := index.numbers[hash]
	if !found {
		number = int32(len(index.ends))
		index.numbers[hash], index.ids = number, append(index.ids, id...)
		index.ends = append(index.ends, len(index.ids))
	}
	return int(number)
}

// isOf reports whether nearly all of the requests were recorded by the runs.
func (index *requestIndex) isOf(runs []capture.Run) bool {
	recorded := map[string]bool{}
	for _, run := range runs {
		recorded[run.ID] = true
	}
	count := 0
	for number := range index.ends {
		if run, _, _ := bytes.Cut(index.id(number), []byte("/")); recorded[string(run)] {
			count++
		}
	}
	return measure.Ratio(count, len(index.ends)) > 1-loadTolerance
}

func (index *requestIndex) id(number int) []byte {
	if number == 0 {
		return index.ids[:index.ends[0]]
	}
	return index.ids[index.ends[number-1]:index.ends[number]]
}

func (index *requestIndex) model(name string) int32 {
	number, found := index.modelNumbers[name]
	if !found {
		number = int32(len(index.models))
		index.modelNumbers[name], index.models = number, append(index.models, name)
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
	// session is a hash of its session's name, or of its own without one.
	session uint32
	// unserved says that in some run it failed or its client gave up.
	sent, unserved bool
}

func (s *observations) addRequest(index *requestIndex, x *capture.Exchange, runBegan time.Time) {
	number := index.add(x)
	if missing := number + 1 - len(s.requests); missing > 0 {
		s.requests = append(s.requests, make([]request, missing)...)
	}
	r := &s.requests[number]
	if !r.sent {
		*r = request{sent: true, model: index.model(x.Model), at: max(x.Due.Sub(runBegan), 0), session: sessionHash(x)}
	}
	s.noteAnswer(x)
	r.input = cmp.Or(r.input, int32(x.Usage.Input.Tokens))
	if gaveUp(x) || measure.Failed(x) {
		r.unserved = true
	}
	for i, f := range pairFigures {
		if value, ok := f.Of(x); ok && r.counts[i] < 1<<16-1 {
			r.sums[i] += float32(measure.Milliseconds(value))
			r.counts[i]++
		}
	}
}

func (s *observations) sent(number int) bool {
	return number < len(s.requests) && s.requests[number].sent
}

// sessionHash is also the same for every loop of a request, since those are alike too.
func sessionHash(x *capture.Exchange) uint32 {
	switch {
	case x.Session != "":
		return uint32(hashText(x.Session))
	case x.Origin != nil:
		return uint32(hashText(x.Origin.ID))
	}
	return uint32(hashText(x.ID()))
}

func (r *request) mean(figure int) measure.Number {
	return measure.Ratio(float64(r.sums[figure]), float64(r.counts[figure]))
}
