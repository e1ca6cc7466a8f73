package segment

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The endings of a segment's name through its life.
const (
	// NewSuffix hides a file until it is locked and holds its first commit.
	NewSuffix    = ".new"
	LiveSuffix   = ".open"
	SealedSuffix = ".seg"
)

const nameTime = "20060102T150405.000Z"

var (
	sealedName   = regexp.MustCompile(`^(.+_\d{6,})_(\d{8}T[\d.]{10}Z)_(\d{8}T[\d.]{10}Z)_([0-9a-f]{8})\.seg$`)
	unsealedName = regexp.MustCompile(`^.+_\d{6,}\.(open|new)$`)
)

// Stem returns what the names of a run's nth segment begin with.
func Stem(run string, n int) string { return fmt.Sprintf("%s_%06d", run, n) }

// A Name is what a sealed segment's file name says.
type Name struct {
	Stem string
	// First and Last enclose the starts of its exchanges. For a segment without
	// any, they are when it was last written.
	First, Last time.Time
	// Checksum covers the whole file, also the bytes that bbolt leaves unused.
	Checksum uint32
}

func (n Name) String() string {
	last := n.Last.Add(time.Millisecond - 1) // formatting rounds down
	return fmt.Sprintf("%s_%s_%s_%08x%s", n.Stem, n.First.UTC().Format(nameTime), last.UTC().Format(nameTime), n.Checksum, SealedSuffix)
}

// ParseName reads a file name that sealing gave.
func ParseName(name string) (Name, bool) {
	m := sealedName.FindStringSubmatch(name)
	if m == nil {
		return Name{}, false
	}
	first, firstErr := time.Parse(nameTime, m[2])
	last, lastErr := time.Parse(nameTime, m[3])
	sum, _ := strconv.ParseUint(m[4], 16, 32)
	return Name{m[1], first, last, uint32(sum)}, firstErr == nil && lastErr == nil
}

// Unsealed reports whether a writer gave this name to a new or live segment.
func Unsealed(name string) bool { return unsealedName.MatchString(name) }

// Named reports whether a reader takes a file of this name for a segment. It
// passes over hidden files, such as the "._" twins that macOS makes in copies.
func Named(name string) bool {
	return !strings.HasPrefix(name, ".") &&
		(strings.HasSuffix(name, SealedSuffix) || strings.HasSuffix(name, LiveSuffix) && Unsealed(name))
}
