package strictjson

import (
	"bytes"
	"fmt"

	"github.com/dustin/go-humanize"
)

// A Counter measures JSON without parsing it, so that a reader can refuse text
// whose values would take many times its size in memory. The zero Counter is ready.
type Counter struct {
	// Values counts the items of arrays and the members of objects. An empty array
	// or object counts as having one.
	Values int
	// Depth is the deepest nesting so far.
	Depth int

	bytes, open       int
	inString, escaped bool
}

// Count measures a whole text.
func Count(data []byte) (c Counter) {
	c.Add(data)
	return c
}

// Add takes the next bytes of the text, which may be cut anywhere.
func (c *Counter) Add(data []byte) {
	c.bytes += len(data)
	for i := 0; i < len(data); i++ {
		if c.inString {
			i += c.skipString(data[i:])
			continue
		}
		switch data[i] {
		case '"':
			c.inString = true
		case ',':
			c.Values++
		case '[', '{':
			c.Values++
			c.open++
			c.Depth = max(c.Depth, c.open)
		case ']', '}':
			c.open--
		}
	}
}

// skipString returns the index of the next quote, or the length of data.
func (c *Counter) skipString(data []byte) int {
	end := bytes.IndexByte(data, '"')
	if end < 0 {
		end = len(data)
	}
	backslashes := end - len(bytes.TrimRight(data[:end], `\`))
	if backslashes == end && c.escaped {
		backslashes++
	}
	odd := backslashes%2 == 1
	c.inString, c.escaped = odd || end == len(data), odd && end == len(data)
	return end
}

// bytesPerValue is less than the times and hashes in any large file of ours take.
// The densest are the blocks of a shape, with over 21 bytes for 4 values.
const bytesPerValue = 5

// CheckDensity fails if the text has more than free values beyond those that its
// length accounts for. Parsing then takes memory in step with that length.
func (c *Counter) CheckDensity(free int) error {
	if c.Values <= free+c.bytes/bytesPerValue {
		return nil
	}
	return fmt.Errorf("too many JSON values: the limit is %s, and one more for every %d bytes", humanize.Comma(int64(free)), bytesPerValue)
}
