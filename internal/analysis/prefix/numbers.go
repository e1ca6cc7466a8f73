package prefix

import "github.com/tokentape/tokentape/internal/recent"

// numberedBlocks is how many other blocks must pass, at the least, before a block's
// number is forgotten.
const numberedBlocks = 1 << 19

// Numbers numbers blocks from 0 as they first come, and remembers those last used.
// The zero value is empty.
type Numbers struct {
	numbers recent.Map[uint64, int]
	next    int
}

// Add returns the numbers of a prompt's blocks.
func (c *Numbers) Add(blocks []Block) []int {
	c.numbers.Limit = numberedBlocks
	numbers := make([]int, len(blocks))
	for i, b := range blocks {
		number, held := c.numbers.Get(b.Hash)
		if !held {
			number, c.next = c.next, c.next+1
			c.numbers.Put(b.Hash, number)
		}
		numbers[i] = number
	}
	return numbers
}
