package shape

import "slices"

// Vocabulary returns the words of filler, each one token for common tokenizers.
func Vocabulary() []string { return slices.Clone(vocabulary) }
