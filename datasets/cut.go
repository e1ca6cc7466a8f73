package datasets

import (
	"time"

	"github.com/tokentape/tokentape/internal/skip"
)

// toEnd, like any negative end, stands for the end of the recording.
const toEnd time.Duration = -1

// narrow makes clip the part of itself from start to end, which is cut when its
// Bytes are read. A part that cannot be had gives a skip.Error.
func (d *Dataset) narrow(clip *Audio, start, end time.Duration) error {
	if start == 0 && (end < 0 || end >= clip.Duration) {
		return nil
	}
	return skip.For("part of a longer recording")
}
