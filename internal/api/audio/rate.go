package audio

// Rate returns how many samples of each channel the recording has in a second.
func (c *Cutter) Rate() int {
	rate, _ := wavFrames(c.format)
	return int(rate)
}
