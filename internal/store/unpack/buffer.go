package unpack

import "github.com/tokentape/tokentape/internal/store/spool"

// heldLen is the most that a Buffer keeps in memory while it is written.
const heldLen = 16 << 20

// A Buffer gathers text of unknown length, a long one on disk. Refusing that text
// then takes no memory, and accepting it takes one slice of its size. The zero
// Buffer is ready, and must be closed.
type Buffer struct {
	held     []byte
	overflow *spool.File
	size     int
}

// Len returns how much was appended.
func (b *Buffer) Len() int { return b.size }

// Append copies p.
func (b *Buffer) Append(p []byte) (err error) {
	if b.size += len(p); b.size <= heldLen {
		b.held = append(b.held, p...)
		return nil
	}
	if b.overflow == nil {
		if b.overflow, err = spool.Create(); err != nil {
			return err
		}
	}
	_, err = b.overflow.Append(p)
	return err
}

// Bytes returns the text, which outlives the Buffer.
func (b *Buffer) Bytes() ([]byte, error) {
	if b.overflow == nil {
		return b.held, nil
	}
	whole := make([]byte, b.size)
	if _, err := b.overflow.ReadAt(whole[copy(whole, b.held):], 0); err != nil {
		return nil, spool.Explain(err)
	}
	return whole, nil
}

// Close removes the temporary file, if there is one.
func (b *Buffer) Close() {
	if b.overflow != nil {
		_ = b.overflow.Close() // nothing in it is wanted any more
	}
}
