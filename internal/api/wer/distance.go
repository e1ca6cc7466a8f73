package wer

// lastRow returns the Levenshtein distance of a from each prefix of b, by Myers'
// bit-vector method (J. ACM 46(3), 1999): 64 rows of the table at a time, in memory
// linear in b. matches has a zero for every id, and is left that way.
func lastRow(a, b []int32, matches []uint64) []int {
	// steps[j] is how much the last finished row grows from column j to j+1.
	steps := make([]int8, len(b))
	for j := range steps {
		steps[j] = 1
	}
	for from := 0; from < len(a); from += 64 {
		band := a[from:min(from+64, len(a))]
		for i, id := range band {
			matches[id] |= 1 << i
		}
		advance(steps, b, matches, len(band)-1)
		for _, id := range band {
			matches[id] = 0
		}
	}
	row := append(make([]int, 0, len(b)+1), len(a))
	for j, step := range steps {
		row = append(row, row[j]+int(step))
	}
	return row
}

// advance moves steps down through one band, whose last row is bit last.
func advance(steps []int8, b []int32, matches []uint64, last int) {
	downPlus, downMinus := ^uint64(0), uint64(0)
	for j, id := range b {
		inPlus, inMinus := uint64(max(steps[j], 0)), uint64(max(-steps[j], 0))
		equal := matches[id]
		down := equal | downMinus
		equal |= inMinus
		across := ((equal&downPlus + downPlus) ^ downPlus) | equal
		plus, minus := downMinus|^(across|downPlus), downPlus&across
		steps[j] = int8(plus>>last&1) - int8(minus>>last&1)
		plus, minus = plus<<1|inPlus, minus<<1|inMinus
		downPlus, downMinus = minus|^(down|plus), plus&down
	}
}
