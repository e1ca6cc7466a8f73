package observe

const (
	// firstCapacity caps the buffer allocated for a declared Content-Length.
	firstCapacity = 256 << 10
	// negligible is the size below which dropping a body frees too little: a tenth
	// of what any open stream holds.
	negligible = (tapCost + pageSize) / 10
)

// upload holds a request's body, whole or not at all.
type upload struct {
	body []byte
	size int64
	// declared is the Content-Length, or 0.
	declared    int64
	whole, lost bool
}

func (u *upload) add(p []byte, b *budget) {
	u.size += int64(len(p))
	if u.lost {
		return
	}
	if u.size > int64(cap(u.body)) && !u.grow(b) {
		u.shed(b)
		return
	}
	u.body = append(u.body, p...)
}

// grow makes room for size bytes. Where the length is declared it gets there in
// a few long steps, so that large uploads leave little garbage.
func (u *upload) grow(b *budget) bool {
	capacity := max(u.size, min(2*int64(cap(u.body)), b.maxRequest()))
	if u.declared >= u.size {
		for capacity = u.declared; capacity > firstCapacity && capacity/8 >= u.size; {
			capacity /= 8
		}
	}
	if max(capacity, u.declared) > b.maxRequest() || !b.take(capacity, requestShare) {
		return false
	}
	grown := append(make([]byte, 0, capacity), u.body...)
	b.add(-int64(cap(u.body)))
	u.body = grown
	return true
}

// makeRoom gives up the body for the sake of times and counts, unless it is too
// small to help, and reports whether it did.
func (u *upload) makeRoom(b *budget) bool {
	if cap(u.body) < negligible {
		return false
	}
	u.shed(b)
	return true
}

func (u *upload) shed(b *budget) {
	b.add(-int64(cap(u.body)))
	u.body, u.lost = nil, true
}
