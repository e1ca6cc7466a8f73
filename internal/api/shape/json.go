package shape

import (
	"bytes"
	"encoding/json"
	"strconv"
)

// JSON returns the shape as it is stored.
func (s *Shape) JSON() json.RawMessage { return s.finish(s.begin()) }

// begin writes the JSON up to the end of the turns. It gives the bytes that
// encoding/json would, which takes five times as long over the blocks.
func (s *Shape) begin() []byte {
	const perBlock, perPart = 24, 96
	size := 512
	for _, t := range s.Turns {
		for _, p := range t.Parts {
			size += perPart + perBlock*len(p.Blocks)
		}
	}
	b := make([]byte, 0, size)
	// appendOpen appends an object without its end. Take and Parse make only what encodes.
	appendOpen := func(v any, end string) {
		data, _ := json.Marshal(v)
		b = append(b, bytes.TrimSuffix(data, []byte(end))...)
	}
	appendOpen(Shape{Dialect: s.Dialect, Model: s.Model, Settings: s.Settings, Batch: s.Batch, Repeated: s.Repeated, Turns: []Turn{}}, "]}")
	for _, t := range s.Turns {
		appendOpen(Turn{Role: t.Role, Key: t.Key}, "}")
		if len(t.Parts) > 0 {
			b = append(b, `,"parts":[`...)
			for _, p := range t.Parts {
				blocks := p.Blocks
				p.Blocks = nil
				appendOpen(p, "}")
				b = append(appendBlocks(b, blocks), "},"...)
			}
			b = endArray(b)
		}
		b = append(b, "},"...)
	}
	return endArray(b)
}

func appendBlocks(b []byte, blocks []Block) []byte {
	if len(blocks) == 0 {
		return b
	}
	b = append(b, `,"blocks":[`...)
	for _, block := range blocks {
		b = strconv.AppendUint(append(b, '['), block[0], 10)
		b = strconv.AppendUint(append(b, ','), block[1], 10)
		b = strconv.AppendUint(append(b, ','), block[2], 10)
		b = append(b, "],"...)
	}
	return endArray(b)
}

func endArray(b []byte) []byte { return append(bytes.TrimSuffix(b, []byte(",")), ']') }

// finish writes the members after the turns.
func (s *Shape) finish(b []byte) json.RawMessage {
	if s.Adjust != 0 {
		b = strconv.AppendInt(append(b, `,"adjust":`...), int64(s.Adjust), 10)
	}
	if s.Next != 0 {
		b = strconv.AppendUint(append(b, `,"next":`...), s.Next, 10)
	}
	if s.Called {
		b = append(b, `,"called":true`...)
	}
	if s.Links != nil {
		links, _ := json.Marshal(s.Links)
		b = append(append(b, linksKey...), links[1:]...)
	}
	return append(b, '}')
}
