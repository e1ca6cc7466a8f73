package segment

import (
	"cmp"
	"slices"
)

// Refresh adds what was committed since the File was opened or last refreshed, also
// if the file has been renamed or deleted meanwhile, and reports whether there was
// anything. It reads only the new values and the pages above them. If there were any,
// an Unpacker that has read the File needs a call of Grew.
func (f *File) Refresh() (changed bool, err error) {
	if now, _ := readMeta(f.file); now == f.meta {
		return false, nil
	}
	known := f.values
	entries, err := f.snapshot()
	if err != nil {
		return false, err
	}
	if known == 0 || f.values < known {
		// After damage, or a commit that was taken back, nothing known can be built on.
		f.Blocks, f.runs, f.parts, f.settled = nil, nil, nil, 0
		if entries, err = f.snapshot(); err != nil {
			return false, err
		}
		return true, f.sort(entries)
	}
	for ; len(entries) > 0 && entries[0].number <= known; entries = entries[1:] {
		f.move(entries[0])
	}
	added := &File{file: f.file, pinned: f.pinned}
	if err := added.sort(entries); err != nil {
		return false, err
	}
	f.Fault, f.runs = cmp.Or(f.Fault, added.Fault), append(f.runs, added.runs...)
	for _, e := range added.parts {
		i, _ := slices.BinarySearchFunc(f.parts, e.key, comparePart)
		f.parts = slices.Insert(f.parts, i, e)
	}
	for _, b := range added.Blocks {
		i, _ := slices.BinarySearchFunc(f.Blocks, b, func(a, b Block) int { return cmp.Or(cmp.Compare(a.First, b.First), -1) })
		f.Blocks = slices.Insert(f.Blocks, i, b)
	}
	return true, nil
}

// move notes where a value of the former last leaf lies now.
func (f *File) move(e entry) {
	if i, found := slices.BinarySearchFunc(f.parts, e.key, comparePart); found {
		f.parts[i] = e
	} else if i, found := slices.BinarySearchFunc(f.runs, e, func(a, b entry) int { return cmp.Compare(a.number, b.number) }); found {
		f.runs[i] = e
	}
}

// Grew drops what the Unpacker kept of the ends of f's streams.
func (u *Unpacker) Grew(f *File) {
	for id, e := range u.windows {
		if w := e.Value.(*window); id.file == f.id && int64(len(w.data)) < id.Size {
			u.recent.Remove(e)
			delete(u.windows, id)
			u.size -= w.cost()
		}
	}
}
