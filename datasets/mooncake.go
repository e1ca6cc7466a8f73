package datasets

import (
	"errors"
	"fmt"
	"time"
)

// mooncakeKind is the traces of Moonshot AI's Mooncake paper, with the session_id
// and delay that AIPerf and Dynamo add to them. Dynamo's agentic_mooncake is not read.
var mooncakeKind = &kind{
	name:     "mooncake",
	timed:    true,
	timeless: lacksSchedule,
	is:       func(r *row) bool { return r.has("input_length", "output_length") },
	read: func(dec *rowDecoder, r *row, s *Sample) error {
		if err := dec.schedule(r.value, r.get("session_id").label(), s); err != nil {
			return err
		}
		return readHashed(r, 512, s)
	},
}

func lacksSchedule(r *row) bool {
	return !r.has("timestamp") && !r.has("session_id") && !r.has("delay") && !r.has("delay_ms")
}

// schedule reads when a row is due. One without a timestamp is due its delay after
// the session's previous row, since these files do not say how long replies took.
func (dec *rowDecoder) schedule(v value, session string, s *Sample) (err error) {
	s.Session, s.At = session, dec.lastAt[session]
	for _, name := range []string{"delay", "delay_ms"} {
		if !v.get(name).isEmpty() {
			s.Think = new(time.Duration)
			if *s.Think, err = v.time(name, time.Millisecond); err != nil {
				return err
			}
		}
	}
	switch {
	case !v.get("timestamp").isEmpty(), dec.timed && session == "" && s.Think == nil:
		s.At, err = v.time("timestamp", time.Millisecond)
	case s.Think != nil && *s.Think >= 1<<62-s.At:
		err = errors.New("the delays add up to over a century")
	case s.Think != nil:
		s.At += *s.Think
	}
	if dec.lastAt == nil {
		dec.lastAt = map[string]time.Duration{}
	}
	dec.lastAt[session] = s.At
	return err
}

// readHashed reads the fields that Mooncake and Bailian share, in their own size of block.
func readHashed(r *row, blockSize int, s *Sample) error {
	if err := r.lengths("input_length", "output_length", s); err != nil {
		return err
	}
	err := hashIDs(r.unpacked(r.get("hash_ids")), blockSize, s)
	if errors.Is(err, errManyIDs) {
		return fmt.Errorf("%w; Mooncake's blocks are of 512 tokens and Bailian's of 16, and --format chooses", err)
	}
	return err
}
