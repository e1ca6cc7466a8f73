package prefix

// Common returns how many first tokens two requests have in common. A full KV cache
// asks it of every pair of running requests, so it builds no path.
func (p Prompt) Common(other Prompt) (tokens int) {
	for i := 0; i < min(len(p.blocks), len(other.blocks)) && p.blocks[i] == other.blocks[i]; i++ {
		tokens += p.blocks[i].Tokens
	}
	if p.last == nil || other.last == nil {
		return tokens
	}
	tokens = min(p.tokens, p.end, other.tokens, other.end)
	template, a := min(tokens, p.template), p.last
	for b := other.last; a != b; a = a.parent {
		if a.marks[0].blocks < b.marks[0].blocks {
			a, b = b, a
		}
		if tokens = min(tokens, a.marks[0].tokens); a.parent == nil {
			return template
		}
	}
	// Different copies part at the first token that only one owner had.
	for reach := tokens; a != nil && p.copy != other.copy; a = a.parent {
		if own := max(a.marks[0].tokens, a.shared); own < reach {
			tokens = own
		}
		reach = min(reach, a.marks[0].tokens)
	}
	return max(tokens, template)
}
