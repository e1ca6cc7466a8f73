package datasets

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// mooncakeKind is the traces of Moonshot AI's Mooncake paper.
var mooncakeKind = &kind{
	name:  "mooncake",
	timed: true,
	is:    func(r *row) bool { return r.has("timestamp", "input_length", "output_length") },
	read:  func(_ *rowDecoder, r *row, s *Sample) error { return readHashed(r, time.Millisecond, 512, s) },
}

// readHashed reads the fields that Mooncake and Bailian share, in their own
// unit of time and size of block.
func readHashed(r *row, unit time.Duration, blockSize int, s *Sample) (err error) {
	if s.At, err = r.time("timestamp", unit); err != nil {
		return err
	}
	if err := r.lengths("input_length", "output_length", s); err != nil {
		return err
	}
	ids := r.unpacked(r.get("hash_ids")).items()
	if blocks := (s.InputTokens + blockSize - 1) / blockSize; len(ids) > blocks {
		return fmt.Errorf("%d hash ids are too many for %d tokens in blocks of %d; Mooncake's blocks are of 512 tokens and Bailian's of 16, and --format chooses",
			len(ids), s.InputTokens, blockSize)
	}
	s.BlockSize, s.HashIDs = blockSize, make([]int64, len(ids))
	for i, id := range ids {
		text := strings.TrimSuffix(id.label(), ".0")
		if s.HashIDs[i], err = strconv.ParseInt(text, 10, 64); err == nil {
			continue
		}
		unsigned, err := strconv.ParseUint(text, 10, 64) // a real 64-bit hash
		if err != nil {
			return fmt.Errorf(`"hash_ids" holds %.40q; it must be a list of whole numbers`, text)
		}
		s.HashIDs[i] = int64(unsigned)
	}
	return nil
}
