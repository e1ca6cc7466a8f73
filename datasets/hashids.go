package datasets

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/valyala/fastjson"
)

// hashIDs reads the ids of a prompt's blocks, once its length is known. More ids than
// blocks are an error, since they show that the block size is another.
func hashIDs(list value, blockSize int, s *Sample) (err error) {
	ids := list.items()
	if len(ids) > 0 && blockSize < 1 {
		return errors.New("there are hash ids, and no block size")
	}
	if len(ids) > 0 && (len(ids)-1)*blockSize >= s.InputTokens {
		return fmt.Errorf("%d hash ids are %w for %s in blocks of %d", len(ids), errManyIDs, english.Plural(s.InputTokens, "token", ""), blockSize)
	}
	s.BlockSize, s.HashIDs = blockSize, make([]int64, len(ids))
	for i, id := range ids {
		// A corpus of sessions has a hundred million, so the usual one is not made text first.
		if parsed, ok := id.v.(*fastjson.Value); ok {
			if s.HashIDs[i], err = parsed.Int64(); err == nil {
				continue
			}
		}
		text := strings.TrimSuffix(id.label(), ".0")
		if s.HashIDs[i], err = strconv.ParseInt(text, 10, 64); err == nil {
			continue
		}
		unsigned, err := strconv.ParseUint(text, 10, 64) // a real 64-bit hash
		if err != nil {
			return fmt.Errorf(`the hash ids hold %.40q; they must be a list of whole numbers`, text)
		}
		s.HashIDs[i] = int64(unsigned)
	}
	return nil
}

var errManyIDs = errors.New("too many")

// ownIDs returns where the hash ids begin that belong to one name alone. They stay
// within what jq's numbers hold.
func ownIDs(name ...any) int64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", name))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 12)
}
