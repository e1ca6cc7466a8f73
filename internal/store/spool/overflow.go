package spool

import (
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// diskTimeout is how long a caller waits for one read or write.
	diskTimeout = 10 * time.Second
	// blockSize aligns extents, so that writing one never has to read the disk first.
	blockSize = 4 << 10
	// slack is how much unused room at the end of a file in use is not worth a truncation.
	slack = 64 << 20
)

// errStalled is the error of every call while the disk has not answered an earlier one.
var errStalled = errors.New("the disk does not answer")

// A Disk is the file under an Overflow.
type Disk interface {
	ReadAt(p []byte, offset int64) (int, error)
	WriteAt(p []byte, offset int64) (int, error)
	Truncate(size int64) error
	Close() error
}

// An Overflow holds bytes that do not fit in memory, in one temporary file whose
// room is used again as they are freed. They are encrypted under a key that is
// never stored, since a body may hold credentials that its record will not.
//
// It is safe for concurrent use. No call waits on a hung disk for over ten seconds.
type Overflow struct {
	open   func() (Disk, error)
	limit  int64
	cipher cipher.Block
	// hung counts the calls that timed out and have not returned.
	hung atomic.Int32

	// resizing is held to write, open, truncate and close, and guards length.
	resizing sync.Mutex
	length   int64
	file     atomic.Pointer[Disk]
	buffer   []byte

	mu     sync.Mutex
	gaps   []gap // in order, and none touches another or the end
	end    int64
	writes uint64
}

type gap struct{ start, end int64 }

// A Place is the extent of the file that one Put wrote.
type Place struct {
	offset, Size int64
	nonce        uint64
}

func (e Place) end() int64 { return e.offset + (e.Size+blockSize-1)/blockSize*blockSize }

// In returns a function that opens a Disk in the folder dir.
func In(dir string) func() (Disk, error) {
	return func() (Disk, error) { return createIn(dir) }
}

// NewOverflow returns an Overflow of at most limit bytes. It calls open when it first needs to.
func NewOverflow(open func() (Disk, error), limit int64) *Overflow {
	key := make([]byte, 16)
	_, _ = rand.Read(key)          // never fails
	block, _ := aes.NewCipher(key) // the size is valid
	return &Overflow{open: open, limit: limit, cipher: block}
}

func (o *Overflow) stream(e Place) cipher.Stream {
	var iv [aes.BlockSize]byte
	binary.BigEndian.PutUint64(iv[:], e.nonce)
	return cipher.NewCTR(o.cipher, iv[:])
}

// Put writes the pieces as one extent. After a timeout it may still be reading them.
func (o *Overflow) Put(pieces ...[]byte) (Place, error) {
	if o.hung.Load() > 0 {
		return Place{}, errStalled
	}
	var size int64
	for _, p := range pieces {
		size += int64(len(p))
	}
	e := o.allocate(size)
	err := fmt.Errorf("the temporary file has reached its limit of %d MiB", o.limit>>20)
	if e.end() <= o.limit {
		err = o.timed(func() error { return o.write(e, pieces) })
	}
	if err != nil {
		// A late write cannot overwrite the next owner's: that waits for resizing.
		o.Free(e)
		return Place{}, err
	}
	return e, nil
}

func (o *Overflow) write(e Place, pieces [][]byte) error {
	o.resizing.Lock()
	defer o.resizing.Unlock()
	if o.file.Load() == nil {
		file, err := o.open()
		if err != nil {
			return err
		}
		o.file.Store(&file)
	}
	padded := int(e.end() - e.offset)
	o.buffer = slices.Grow(o.buffer[:0], padded)[:padded]
	stream, rest := o.stream(e), o.buffer
	for _, p := range pieces {
		stream.XORKeyStream(rest, p)
		rest = rest[len(p):]
	}
	o.length = max(o.length, e.end())
	_, err := (*o.file.Load()).WriteAt(o.buffer, e.offset)
	if cap(o.buffer) > 4<<20 {
		o.buffer = nil
	}
	return err
}

// Read fills the start of p with an extent. After an error p must not be used.
func (o *Overflow) Read(p []byte, e Place) error {
	return o.timed(func() error {
		_, err := (*o.file.Load()).ReadAt(p[:e.Size], e.offset)
		o.stream(e).XORKeyStream(p, p[:e.Size])
		return err
	})
}

// timed runs a call of the disk on a goroutine that can be left behind.
func (o *Overflow) timed(call func() error) error {
	if o.hung.Load() > 0 {
		return errStalled
	}
	result := make(chan error, 1)
	go func() { result <- call() }()
	select {
	case err := <-result:
		return err
	case <-time.After(diskTimeout):
		o.hung.Add(1)
		go func() {
			<-result
			o.hung.Add(-1)
		}()
		return errStalled
	}
}

// allocate takes the first room that fits, which keeps the file short.
func (o *Overflow) allocate(size int64) Place {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.writes++
	e := Place{Size: size, nonce: o.writes}
	for i, g := range o.gaps {
		if e.offset = g.start; e.end() <= g.end {
			if o.gaps[i].start = e.end(); e.end() == g.end {
				o.gaps = slices.Delete(o.gaps, i, i+1)
			}
			return e
		}
	}
	e.offset = o.end
	o.end = e.end()
	return e
}

// Free lets an extent's room be used again. It does not touch the disk.
func (o *Overflow) Free(e Place) {
	if e.Size == 0 {
		return
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	g := gap{e.offset, e.end()}
	from, _ := slices.BinarySearchFunc(o.gaps, g.start, func(g gap, start int64) int { return cmp.Compare(g.start, start) })
	to := from
	if from > 0 && o.gaps[from-1].end == g.start {
		from--
		g.start = o.gaps[from].start
	}
	if to < len(o.gaps) && o.gaps[to].start == g.end {
		g.end = o.gaps[to].end
		to++
	}
	if g.end == o.end {
		o.gaps, o.end = o.gaps[:from], g.start
	} else {
		o.gaps = slices.Replace(o.gaps, from, to, g)
	}
}

// Trim gives the unused end of the file back to the file system, if that is large
// or all of it.
func (o *Overflow) Trim() {
	if !o.resizing.TryLock() {
		return
	}
	_, worth := o.usedEnd()
	if o.resizing.Unlock(); !worth {
		return
	}
	_ = o.timed(func() error { // the room is then used again or trimmed later
		o.resizing.Lock()
		defer o.resizing.Unlock()
		end, worth := o.usedEnd()
		if !worth {
			return nil
		}
		o.length = end
		return (*o.file.Load()).Truncate(end)
	})
}

// usedEnd needs o.resizing.
func (o *Overflow) usedEnd() (end int64, worthTrimming bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.end, o.length > o.end+slack || o.end == 0 && o.length > 0
}

// Close gives back the file's room.
func (o *Overflow) Close() error {
	return o.timed(func() error {
		o.resizing.Lock()
		defer o.resizing.Unlock()
		if file := o.file.Load(); file != nil {
			return (*file).Close()
		}
		return nil
	})
}
