package prefix

// Common returns how many first tokens two requests have in common.
func (p Prompt) Common(other Prompt) (tokens int) {
	var room [2][8]stretch // most paths are short, and then need no allocation
	a, b := p.path(room[0][:0], p.tokens), other.path(room[1][:0], other.tokens)
	for i := range min(len(a), len(b)) {
		if a[i].key != b[i].key || a[i].from != b[i].from {
			break
		}
		tokens = min(a[i].to, b[i].to)
	}
	return tokens
}

// HitBeside is Hit while so many tokens of the room are taken by others, that were not added.
func (c *LRU) HitBeside(p Prompt, taken int) (tokens int) {
	if c.Size == 0 {
		return c.Hit(p)
	}
	c.held(p, func(depth, length int) { tokens += within(c.Size-taken, depth, length) })
	return tokens
}
