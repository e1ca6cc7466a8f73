package audio

import "encoding/binary"

// wavCutter copies samples as they are.
func wavCutter(r Recording) (*Cutter, error) {
	format, samplesAt, err := wavHeader(r)
	if err != nil {
		return nil, err
	}
	if !wavIsPlain(format) {
		return nil, errCodec
	}
	_, frameSize := wavFrames(format)
	return &Cutter{format, func(r Recording, first int64, samples []byte) error {
		return readAt(r, samples, samplesAt+first*frameSize)
	}}, nil
}

// wavHeader returns the "fmt " chunk and the offset of the samples.
func wavHeader(r Recording) (format []byte, samplesAt int64, err error) {
	const longestFormat = 40 // that of wavExtensible
	head := make([]byte, 8)
	for at := afterID3(r) + 12; ; {
		if err := readAt(r, head, at); err != nil {
			return nil, 0, err
		}
		size := int64(binary.LittleEndian.Uint32(head[4:]))
		switch at += 8; {
		case has(head, 0, "fmt ") && size >= 16:
			format = make([]byte, min(size&^1, longestFormat))
			if err := readAt(r, format, at); err != nil {
				return nil, 0, err
			}
		case has(head, 0, "data") && format == nil:
			return nil, 0, errNoFormat
		case has(head, 0, "data"):
			return format, at, nil
		}
		at += size + size&1
	}
}
