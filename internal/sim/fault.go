package sim

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// A Fault is a way for a request to go wrong.
type Fault string

// In a stream, every fault but Refuse strikes half-way through the reply.
const (
	Refuse Fault = "refuse" // a 503 at once
	Fail   Fault = "error"  // an error frame in a stream, else a 500
	Cut    Fault = "cut"    // the connection closes
	Stall  Fault = "stall"  // silence until the client leaves
)

var faults = []Fault{Refuse, Fail, Cut, Stall}

// ParseFaults reads words such as "cut=0.05".
func ParseFaults(words []string) (map[Fault]float64, error) {
	shares, sum := map[Fault]float64{}, 0.0
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		share, err := strconv.ParseFloat(value, 64)
		if err != nil || !(share >= 0) || !slices.Contains(faults, Fault(name)) {
			return nil, fmt.Errorf("%q: want refuse, error, cut or stall and a share, such as cut=0.05", word)
		}
		shares[Fault(name)] += share
		sum += share
	}
	if sum > 1+1e-9 {
		return nil, fmt.Errorf("the shares add up to %g, more than 1", sum)
	}
	return shares, nil
}

// roll returns the next request's fault, or "".
func (e *Engine) roll() Fault {
	e.mu.Lock()
	defer e.mu.Unlock()
	dice := e.dice.Float64()
	for _, fault := range faults {
		if dice -= e.Faults[fault]; dice < 0 {
			return fault
		}
	}
	return ""
}

const faultMessage = "simulated fault"

// strikeWhole takes the place of a reply, and reports whether it did.
func (f Fault) strikeWhole(w http.ResponseWriter, r *http.Request) bool {
	switch f {
	case Refuse:
		writeError(w, http.StatusServiceUnavailable, "overloaded_error", faultMessage)
	case Fail:
		writeError(w, http.StatusInternalServerError, "server_error", faultMessage)
	case Cut:
		panic(http.ErrAbortHandler)
	case Stall:
		<-r.Context().Done()
	}
	return f != ""
}

// strikeStream ends a stream, and reports whether it did.
func (f Fault) strikeStream(w http.ResponseWriter, r *http.Request) bool {
	if f != Fail {
		return f.strikeWhole(w, r)
	}
	writeFrame(w, failure{problem{faultMessage, "server_error", http.StatusInternalServerError}})
	_, _ = io.WriteString(w, "data: [DONE]\n\n")
	return true
}
