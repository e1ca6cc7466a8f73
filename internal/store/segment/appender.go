package segment

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"go.etcd.io/bbolt"
)

// spillSize is how much packed data may wait for a commit. More is stored ahead
// of it, so that a huge body is not held three times over.
const spillSize = 4 << 20

// Under heavy load, a body below smallBody is searched for known pieces only if
// one lies in its first smallOpening bytes.
const smallBody, smallOpening = 4 << 10, 384

// ErrGone says that a live segment was deleted, moved or cut by someone else.
var ErrGone = errors.New("the live segment was deleted or changed from outside")

// An Appender writes one segment. It holds bbolt's lock until the segment is
// sealed, which tells other writers in the folder that it is alive.
type Appender struct {
	dir, stem, suffix string
	file              *os.File
	db                database
	// packer is nil after a failed commit, when it is ahead of the file.
	packer *Packer
	size   int64
	values uint32
	// payload is the share of size that is not bbolt's own.
	payload int64
	// sharedHistory counts the bytes of long bodies that were there already.
	sharedHistory int64

	pending []pendingValue
	blocks  []Block
	// spillErr is kept for the next Commit to return.
	spillErr error
}

type pendingValue struct {
	kind    kind
	payload []byte
}

// Create begins a segment, which readers see from its first Commit on.
func Create(dir, stem string, packer *Packer) (*Appender, error) {
	packer.reset()
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	file, err := createIn(dir, stem+NewSuffix)
	if err != nil {
		return nil, err
	}
	a := &Appender{dir: dir, stem: stem, suffix: NewSuffix, file: file, packer: packer}
	if a.db, err = openDatabase(file); err != nil {
		_ = os.Remove(a.path())
		return nil, err
	}
	a.pending = []pendingValue{{formatKind, binary.AppendUvarint(nil, Format)}}
	return a, nil
}

func (a *Appender) path() string { return filepath.Join(a.dir, a.stem+a.suffix) }

// Size returns the file's size after the last commit.
func (a *Appender) Size() int64 { return a.size }

// SharedHistory returns how many bytes of long requests repeated earlier ones.
func (a *Appender) SharedHistory() int64 { return a.sharedHistory }

// Spent reports that a commit has failed. From then on only runs may be added.
func (a *Appender) Spent() bool { return a.packer == nil }

// AddRun adds a record of the run's state.
func (a *Appender) AddRun(payload []byte) {
	a.pending = append(a.pending, pendingValue{runKind, payload})
}

// AddBlock adds records that are sorted by start, from first to last.
func (a *Appender) AddBlock(first, last int64, count int, records []byte) {
	a.blocks = append(a.blocks, Block{first, last, count, a.write(&a.packer.records, records)})
}

// AddReply adds a reply's body to the Replies stream.
func (a *Appender) AddReply(body []byte) Range { return a.write(&a.packer.replies, body) }

// AddRequest adds to the Requests stream the pieces of body that it lacks, and
// appends to ranges those that make up body.
func (a *Appender) AddRequest(ranges []Range, body []byte) []Range {
	stream, table, first := &a.packer.requests, &a.packer.pieces, len(ranges)
	began := stream.size
	stream.long = len(body) >= longBody
	// body[unwritten:at] is new, and is written in one go when a known piece ends it.
	at, unwritten := 0, 0
	// Traffic too heavy for zstd's search cuts this one short too. A later body that
	// quotes a small one is still searched whole.
	end := len(body)
	if end < smallBody && stream.effort == stream.huffmanOnly {
		end = min(end, smallOpening)
	}
	for at < end {
		for _, p := range table.cut(body, at, end) {
			next := stream.size + int64(at-unwritten)
			offset := table.place(p, next)
			if offset != next {
				a.write(stream, body[unwritten:at])
				unwritten, end = at+p.size, len(body)
			}
			at += p.size
			if last := len(ranges) - 1; last >= first && ranges[last].Offset+ranges[last].Size == offset {
				ranges[last].Size += int64(p.size)
			} else {
				ranges = append(ranges, Range{offset, int64(p.size)})
			}
		}
	}
	if at < len(body) {
		ranges[len(ranges)-1].Size += int64(len(body) - at)
	}
	a.write(stream, body[unwritten:])
	if added := stream.size - began; stream.long {
		a.sharedHistory += int64(len(body)) - added
		table.noteLong(added)
	} else if len(body) >= 1<<10 {
		// Deduplicated bytes are refunded, so conversations get full zstd at any rate.
		// The least size keeps out the short stock replies that a load test repeats.
		stream.thorough.charge(min(added-int64(len(body))/2, 0))
	}
	return ranges
}

func (a *Appender) write(s *packedStream, p []byte) Range {
	whole := Range{s.size, int64(len(p))}
	for len(p) > 0 && a.spillErr == nil {
		n, frames := min(len(p), spillSize), len(s.ready)
		s.write(p[:n])
		p = p[n:]
		if len(s.ready) > frames && s.readySize() >= spillSize {
			a.spillErr = a.store()
		}
	}
	return whole
}

// Commit makes what was added durable and visible, all of it or none.
// After ErrUnsynced it is visible.
func (a *Appender) Commit() error {
	err := a.spillErr
	// Readers find no exchange in a spill, or in a file that is not published.
	hidden := err != nil || a.suffix == NewSuffix
	if err == nil {
		for blocks := range slices.Chunk(a.blocks, blocksPerIndex) {
			a.pending = append(a.pending, pendingValue{indexKind, encodeIndex(blocks)})
		}
		if a.packer != nil {
			for _, s := range a.packer.streams() {
				s.flush()
			}
		}
		err = a.store()
	}
	if hidden && errors.Is(err, ErrUnsynced) {
		err = errors.New(err.Error())
	}
	if err == nil && a.suffix == NewSuffix {
		err = a.publish()
	}
	if err != nil {
		a.Discard()
	}
	a.blocks = nil
	return err
}

// Discard gives up what was added since the last commit, and leaves the segment spent.
func (a *Appender) Discard() { a.pending, a.blocks, a.spillErr, a.packer = nil, nil, nil, nil }

func (a *Appender) publish() error {
	if err := os.Rename(a.path(), filepath.Join(a.dir, a.stem+LiveSuffix)); err != nil {
		return err
	}
	a.suffix = LiveSuffix
	_ = SyncFolder(a.dir) // readers see the commit either way
	return nil
}

// Present returns ErrGone unless the file is in its place, as it was written.
func (a *Appender) Present() error {
	named, err := os.Stat(a.path())
	if errors.Is(err, fs.ErrNotExist) {
		return ErrGone
	} else if err != nil {
		return err
	}
	open, err := a.file.Stat()
	if err != nil || !os.SameFile(named, open) || open.Size() < a.size || a.db.overwritten() {
		return ErrGone
	}
	return nil
}

func (a *Appender) store() error {
	if err := a.Present(); err != nil {
		return err
	}
	var values uint32
	size, err := a.db.update(func(tx *bbolt.Tx) error {
		bucket, err := tx.CreateBucketIfNotExists([]byte(bucketName))
		if err != nil {
			return err
		}
		err = a.put(bucket)
		values = uint32(bucket.Sequence())
		return err
	})
	if err == nil || errors.Is(err, ErrUnsynced) {
		a.size, a.values = size, values
	}
	return err
}

// put stores the small values first and the records before the bodies, so that
// a file which loses its end loses bodies before figures.
func (a *Appender) put(bucket *bbolt.Bucket) error {
	bucket.FillPercent = 1
	number := a.values
	var err error
	var values []byte
	if a.packer != nil {
		// bbolt needs a value only until the commit.
		values = a.packer.values[:0]
		defer func() { a.packer.values = values }()
	}
	put := func(k key, payload []byte) {
		number++
		k.number, a.payload = number, a.payload+int64(len(payload))
		name, from := k.bytes(), len(values)
		values = appendValue(values, name, payload)
		err = errors.Join(err, bucket.Put(name, values[from:]))
	}
	for _, v := range a.pending {
		put(key{kind: v.kind}, v.payload)
	}
	a.pending = nil
	if a.packer != nil {
		for _, s := range a.packer.streams() {
			leafSize := leafSize(a.size + int64(s.readySize()))
			for _, o := range s.ready {
				for data := o.data; len(data) > 0; {
					k := s.nextPart(o.frame)
					n := min(len(data), (leafSize-headerSize)/2-headerSize-len(k.bytes())-crc32.Size)
					put(k, data[:n])
					data = data[n:]
				}
			}
			s.forget()
		}
	}
	return errors.Join(err, bucket.SetSequence(uint64(number)))
}

// leafSize returns the whole pages that two parts are cut to fill, since bbolt
// puts two large values in each leaf. Every commit rewrites the last leaf and
// leaves a hole, so a small file gets small leaves.
func leafSize(fileSize int64) int {
	return int(min(max(fileSize/128/pageSize, 8), 128)) * pageSize
}

// Abandon closes the segment, and removes it if it never held a commit.
func (a *Appender) Abandon() {
	a.db.close()
	if a.suffix == NewSuffix {
		_ = os.Remove(a.path())
	}
}
