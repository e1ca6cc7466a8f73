package series

import (
	"math/rand/v2"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

const maxPoints = 4000

// A Scatter sets a latency against the size of the input.
type Scatter struct {
	// Figure is TTFT, or E2EL where nothing was streamed.
	Figure measure.Figure
	// Audio says that sizes are seconds of audio and not prompt tokens.
	Audio bool
	// Points are a uniform sample of the exchanges that have both values.
	Points []Point

	seen int
	rng  *rand.Rand
}

// A Point is one exchange of a Scatter.
type Point struct {
	ID      string
	Size    float64
	Latency time.Duration
}

func newScatter(summary *measure.Summary) Scatter {
	s := Scatter{Figure: measure.FigureTTFT, Audio: 2*summary.Speech.Timed > summary.Completed, rng: rand.New(rand.NewPCG(0, 0))}
	if summary.Latency[s.Figure].Count() == 0 {
		s.Figure = measure.FigureE2EL
	}
	return s
}

func (s *Scatter) add(x *capture.Exchange) {
	var size float64
	if !s.Audio {
		size = float64(x.Usage.Input.Tokens)
	} else if x.Speech != nil {
		size = x.Speech.Duration.Seconds()
	}
	latency, ok := s.Figure.Of(x)
	if !ok || size == 0 {
		return
	}
	s.seen++
	if len(s.Points) < maxPoints {
		s.Points = append(s.Points, Point{x.ID(), size, latency})
	} else if i := s.rng.IntN(s.seen); i < maxPoints {
		s.Points[i] = Point{x.ID(), size, latency}
	}
}
