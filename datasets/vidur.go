package datasets

import "time"

// vidurKind is the traces of Microsoft's Vidur simulator. Some have only lengths.
var vidurKind = &kind{
	name:     "vidur",
	timed:    true,
	timeless: func(r *row) bool { return !r.has("arrived_at") },
	is:       func(r *row) bool { return r.has("num_prefill_tokens", "num_decode_tokens") },
	read:     readVidur,
}

func readVidur(dec *rowDecoder, r *row, s *Sample) (err error) {
	if dec.timed {
		if s.At, err = r.time("arrived_at", time.Second); err != nil {
			return err
		}
	}
	if err := r.lengths("num_prefill_tokens", "num_decode_tokens", s); err != nil {
		return err
	}
	s.Session = r.get("session_id").label()
	blockSize, err := r.anyCount("block_size")
	ids := r.unpacked(r.get("block_hash_ids"))
	if err != nil || ids.isNull() {
		return err
	}
	// Vidur names the reply's blocks too, as the next turn finds them cached.
	prompt := s.InputTokens
	s.InputTokens += s.OutputTokens
	if err := hashIDs(ids, blockSize, s); err != nil {
		return err
	}
	if s.InputTokens = prompt; blockSize > 0 {
		s.HashIDs = s.HashIDs[:min(len(s.HashIDs), (prompt+blockSize-1)/blockSize)]
	}
	return nil
}
