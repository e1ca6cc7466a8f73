package segment

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"maps"
	"slices"
)

// This file finds the values in a bbolt file with plain reads. bbolt's own
// reader will not do: it needs a lock that a live writer holds, it keeps what it
// has scanned in the process's mapped memory, and it trusts its pages, so that
// one flipped bit can end the process or send it round a cycle for ever.

const (
	boltMagic   = 0xED0CDAED
	branchPage  = 0x01
	leafPage    = 0x02
	bucketFlag  = 0x01
	headerSize  = 16 // of a page, of each element in it, and of a bucket
	metaSize    = 56 // without its checksum
	deepestTree = 16
)

var (
	le      = binary.LittleEndian
	errTree = errors.New("its pages are damaged")
)

// An entry says where a value lies in the file.
type entry struct {
	key
	size   uint32
	offset int64
}

type meta struct {
	root, freelist, pages, commit uint64
}

// readMeta returns the newer of the two meta pages, and how many are intact.
func readMeta(r io.ReaderAt) (newest meta, intact int) {
	for page := range int64(2) {
		var b [metaSize + 8]byte
		if _, err := r.ReadAt(b[:], page*pageSize+headerSize); err != nil {
			continue
		}
		sum := fnv.New64a()
		sum.Write(b[:metaSize])
		if le.Uint32(b[:]) != boltMagic || le.Uint64(b[metaSize:]) != sum.Sum64() {
			continue
		}
		if m := (meta{le.Uint64(b[16:]), le.Uint64(b[32:]), le.Uint64(b[40:]), le.Uint64(b[48:])}); intact == 0 || m.commit > newest.commit {
			newest = m
		}
		intact++
	}
	return newest, intact
}

// A tree is one walk through a file's pages.
type tree struct {
	r    io.ReaderAt
	size int64
	// budget is what may still be read. It makes the work linear in the file's
	// size, whatever its pages point at.
	budget int64

	// skipped is how many of the first values are left out of entries.
	skipped uint32
	entries []entry
	// lastLeaf is where in entries the last leaf begins: the only one that a
	// later commit can move.
	lastLeaf int
	// declared is how many values the bucket says that it has.
	declared uint64
}

func newTree(r io.ReaderAt, size int64) *tree { return &tree{r: r, size: size, budget: 16 * size} }

func (t *tree) read(offset, size int64) ([]byte, error) {
	t.budget -= size
	if offset < 0 || size > maxValue || offset > t.size-size || t.budget < 0 {
		return nil, errTree
	}
	b := make([]byte, size)
	_, err := t.r.ReadAt(b, offset)
	return b, err
}

// A page holds the first bytes of a page of the file, which include all of its
// elements: bbolt lets a page overflow only for a few large ones.
type page struct {
	offset int64
	head   []byte
}

func (p page) flags() uint16 { return le.Uint16(p.head[8:]) }
func (p page) count() int    { return min(int(le.Uint16(p.head[10:])), len(p.head)/headerSize-1) }

// overflow counts the pages that continue this one.
func (p page) overflow() int64 { return int64(le.Uint32(p.head[12:])) }

// child returns the ith page below a branch.
func (p page) child(i int) uint64 { return le.Uint64(p.element(i)[8:]) }

func (p page) element(i int) []byte { return p.head[(i+1)*headerSize:][:headerSize] }

func (t *tree) page(id uint64) (page, error) {
	offset := int64(id) * pageSize
	head, err := t.read(offset, pageSize)
	if err == nil && le.Uint64(head) != id {
		err = errTree
	}
	return page{offset, head}, err
}

// leafElement returns the ith key of a leaf and where its value lies.
func (t *tree) leafElement(p page, i int) (name []byte, value entry, err error) {
	e := p.element(i)
	at, keySize := int64(i+1)*headerSize+int64(le.Uint32(e[4:])), int64(le.Uint32(e[8:]))
	value = entry{offset: p.offset + at + keySize, size: le.Uint32(e[12:])}
	switch {
	case keySize > maxKey:
		err = errTree
	case at+keySize <= int64(len(p.head)):
		name = p.head[at : at+keySize]
	default:
		name, err = t.read(p.offset+at, keySize)
	}
	return name, value, err
}

// bucket returns the top page of our bucket, if p is the leaf that names it.
func (t *tree) bucket(p page) (top page, declared uint64, err error) {
	for i := range p.count() {
		name, value, err := t.leafElement(p, i)
		if err != nil || le.Uint32(p.element(i))&bucketFlag == 0 || !bytes.Equal(name, []byte(bucketName)) {
			continue
		}
		b, err := t.read(value.offset, int64(value.size))
		switch {
		case err != nil || len(b) < headerSize:
		case le.Uint64(b) != 0:
			top, err = t.page(le.Uint64(b))
			return top, le.Uint64(b[8:]), err
		case len(b) >= 2*headerSize: // a small bucket holds its only leaf inline
			return page{value.offset + headerSize, b[headerSize:]}, le.Uint64(b[8:]), nil
		}
	}
	return page{}, 0, errTree
}

// walk lists the values as of one commit. They must be numbered without a gap.
func (t *tree) walk(m meta) error {
	root, err := t.page(m.root)
	if err != nil {
		return err
	}
	top, declared, err := t.bucket(root)
	if t.declared = declared; err != nil {
		return err
	}
	if err := t.descend(top, deepestTree); err != nil {
		return err
	}
	if uint64(t.skipped)+uint64(len(t.entries)) != declared {
		return errTree
	}
	return nil
}

func (t *tree) descend(p page, depth int) error {
	if p.flags() == leafPage {
		t.lastLeaf = len(t.entries)
		for i := range p.count() {
			e, err := t.entry(p, i)
			if err != nil || int(e.number-t.skipped) != len(t.entries)+1 {
				return cmp.Or(err, errTree)
			}
			t.entries = append(t.entries, e)
		}
		return nil
	}
	if p.flags() != branchPage || depth == 0 {
		return errTree
	}
	for i := range p.count() {
		if t.skipped > 0 && i+1 < p.count() && t.firstNumber(p, i+1) <= t.skipped+1 {
			continue
		}
		child, err := t.page(p.child(i))
		if err != nil {
			return err
		}
		if err := t.descend(child, depth-1); err != nil {
			return err
		}
	}
	return nil
}

// firstNumber returns the number of the first value below a branch's ith child.
// Damage gives any number, and walk then finds a gap.
func (t *tree) firstNumber(p page, i int) uint32 {
	name, err := t.read(p.offset+int64(i+1)*headerSize+int64(le.Uint32(p.element(i))), 4)
	if err != nil {
		return 0
	}
	return binary.BigEndian.Uint32(name)
}

func (t *tree) entry(p page, i int) (entry, error) {
	name, e, err := t.leafElement(p, i)
	if err != nil {
		return e, err
	}
	var ok bool
	if e.key, ok = parseKey(name); !ok || e.size > maxValue || e.offset+int64(e.size) > t.size {
		return e, errTree
	}
	return e, nil
}

// salvage lists the intact values of every page that looks like a leaf. Pages
// that bbolt has freed do no harm, because a value never changes.
func (t *tree) salvage() []entry {
	found := map[uint32]entry{}
	for id := int64(2); id < t.size/pageSize; id++ {
		p, err := t.page(uint64(id))
		if err != nil || p.flags() != leafPage {
			continue
		}
		if top, _, err := t.bucket(p); err == nil && top.flags() == leafPage {
			p = top
		}
		for i := range p.count() {
			e, err := t.entry(p, i)
			if _, have := found[e.number]; err != nil || have {
				continue
			}
			if value, err := t.read(e.offset, int64(e.size)); err == nil {
				if _, err := checkedPayload(e.bytes(), value); err == nil {
					found[e.number] = e
				}
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b entry) int { return cmp.Compare(a.number, b.number) })
}

// listValues walks a file, or says why that cannot be done. The skipped values must
// be those of whole leaves.
func listValues(r io.ReaderAt, size int64, m meta, intactMetas int, skipped uint32) (*tree, error) {
	t := newTree(r, size)
	t.skipped = skipped
	switch {
	case size == 0:
		return t, errors.New("it is empty")
	case intactMetas == 0:
		return t, errors.New("it does not begin as a segment does")
	case m.pages > uint64(size)/pageSize:
		return t, fmt.Errorf("it is cut short, at %d of %d bytes", size, m.pages*pageSize)
	case intactMetas == 1:
		return t, errTree
	}
	return t, t.walk(m)
}
