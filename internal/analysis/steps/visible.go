package steps

import (
	"fmt"
	"slices"
)

// The least that a fit rests on.
const (
	fewestRequests = 15
	fewestSteps    = 100
	// fewestShared counts the steps in which several streams ran.
	fewestShared = 30
)

func refuse(kind RefusalKind, format string, args ...any) error {
	return &Refusal{kind, fmt.Sprintf(format, args...)}
}

// checkRequests refuses replies whose frames do not show when their tokens were made.
func (r *Recording) checkRequests(in window) error {
	var requests, counted, watched, tokens, unstreamed, lumped float64
	for _, q := range r.requests {
		if !in(q.start) {
			continue
		}
		requests++
		tokens += float64(q.output)
		if q.counted {
			counted++
		}
		switch {
		case !q.streamed:
			unstreamed += float64(q.output)
		case !q.watched:
			lumped += float64(q.output)
		default:
			watched++
			lumped += float64(q.lumped)
		}
	}
	switch {
	case unstreamed > tokens/2:
		return refuse(Unstreamed, "%.0f%% of the output was not streamed, so it shows no steps", 100*unstreamed/tokens)
	case requests >= fewestRequests && lumped > (tokens-unstreamed)/4:
		return refuse(Buffered, "%.0f%% of the streamed tokens came in lumps, so something buffers the replies", 100*lumped/(tokens-unstreamed))
	case watched < fewestRequests:
		return refuse(TooLittle, "inferring the engine's costs takes %d streamed replies, not %.0f", fewestRequests, watched)
	case counted < requests/2:
		return refuse(NoCounts, "%.0f%% of the requests have no count of their prompt's tokens", 100-100*counted/requests)
	}
	return nil
}

// checkSteps refuses streams that do not move together. Streams on timers of their own,
// or on several engines, either miss each other's steps or fill the time between them.
// It reports whether streams ran together often enough to tell what one more costs.
func (r *Recording) checkSteps(in window) (shared bool, err error) {
	var steps, several, present, grouped, tight float64
	for _, s := range r.steps {
		if s.watched == 0 || !in(s.at) {
			continue
		}
		steps++
		if s.watched > 1 {
			several++
			// One frame is there by definition.
			present += float64(max(0, s.frames-1)) / float64(s.watched-1)
		}
		if s.frames > 1 {
			grouped++
			if s.tight {
				tight++
			}
		}
	}
	if steps < fewestSteps {
		return false, refuse(TooLittle, "inferring the engine's costs takes %d of its steps, not %.0f", fewestSteps, steps)
	}
	if several < fewestShared {
		return false, nil
	}
	if together := present / several * tight / max(1, grouped); together < 0.7 {
		return false, refuse(NoSteps, "concurrent streams got their chunks together only %.0f%% of the time, "+
			"as when several engines are behind one address or a gateway paces each stream", 100*together)
	}
	return true, nil
}

// checkVariety refuses a load that was always the same, since any split of its steps'
// time between Costs.Step and Costs.Stream fits it equally well.
func checkVariety(rows []row) error {
	var streams []float64
	for i := range rows {
		if work := &rows[i].work; work[termStream] > 0 {
			streams = append(streams, max(1, work[termStream]/work[termStep]))
		}
	}
	if len(streams) == 0 {
		return refuse(TooLittle, "no stretch of streaming had work that is known")
	}
	slices.Sort(streams)
	outliers := min(4, len(streams)/10)
	if few, many := streams[outliers], streams[len(streams)-1-outliers]; many < 1.3*few {
		return refuse(TooLittle, "the load hardly varied (from %.0f to %.0f streams), so the cost of one more stream is unknown", few, many)
	}
	return nil
}
