package datasets

import (
	"strconv"
	"strings"
	"time"
)

// burstGPTKind is the BurstGPT traces. A failed request has no output tokens.
var burstGPTKind = &kind{
	name:  "burstgpt",
	timed: true,
	is:    func(r *row) bool { return r.has("Timestamp", "Request tokens", "Response tokens") },
	read:  readBurstGPT,
}

func readBurstGPT(dec *rowDecoder, r *row, s *Sample) (err error) {
	if err := r.need("Timestamp", "Request tokens", "Response tokens"); err != nil {
		return err
	}
	if s.At, err = r.time("Timestamp", time.Second); err != nil {
		return err
	}
	if err := r.lengths("Request tokens", "Response tokens", s); err != nil {
		return err
	}
	s.Model = r.get("Model").label()
	if session := r.get("Session ID").label(); session != "" {
		if dec.lastOfSession == nil {
			dec.lastOfSession = map[string]string{}
		}
		s.ID, s.Parent = strconv.Itoa(s.Row), dec.lastOfSession[session]
		dec.lastOfSession[strings.Clone(session)] = s.ID // or the key would hold its whole line
	}
	return nil
}
