package datasets

import "strings"

// kind is one layout of dataset.
type kind struct {
	name  string
	timed bool
	// is reports whether a first row looks like this kind. It is nil for the
	// synthetic ones.
	is func(r *row) bool
	// read fills s from a row. It copies what it keeps: the row is reused.
	read func(p *pass, r *row, s *Sample) error
	// countTurns, if set, spares an index the reading of whole samples.
	countTurns func(r *row) int
	// generate is set for a synthetic kind.
	generate func(Synthetic, vocabulary) (*generator, error)
	// speech kinds take Options.PromptField for the transcript's field.
	speech bool
}

// kinds is in order of recognition: one whose fields include another's comes first.
var kinds = []*kind{
	batchKind,
	visionArenaKind,
	shareGPTKind,
	mtBenchKind,
	nemoKind,
	speechKind,
	commonVoiceKind,
	audioFolderKind,
	libriSpeechKind,
	clipsKind,
	alpacaKind,
	customKind,
	bailianKind,
	mooncakeKind,
	azureKind,
	burstGPTKind,
	randomKind,
	prefixRepetitionKind,
}

// Kinds returns the names of the kinds of dataset, for Options.Format.
func Kinds() []string {
	names := make([]string, len(kinds))
	for i, k := range kinds {
		names[i] = k.name
	}
	return names
}

func kindNamed(name string) *kind {
	for _, k := range kinds {
		if sameName(k.name, name) {
			return k
		}
	}
	return nil
}

func recognise(r *row, o Options) *kind {
	for _, k := range kinds {
		if k.is != nil && (o.PromptField == "" || k.speech) && k.is(r) {
			return k
		}
	}
	if o.PromptField != "" {
		return customKind
	}
	return nil
}

// isHeader reports whether a line of a CSV file, given as a row that has
// those columns, names the columns of a dataset.
func (d *Dataset) isHeader(r *row) bool {
	if field := d.options.PromptField; field != "" {
		return r.has(field)
	}
	return recognise(r, d.options) != nil
}

// sameName compares names as people retype them: without regard to case,
// outer spaces, and the choice of space, hyphen or underscore between words.
func sameName(a, b string) bool {
	a, b = strings.TrimSpace(a), strings.TrimSpace(b)
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) {
		if foldName(a[i]) != foldName(b[i]) {
			return false
		}
	}
	return true
}

func foldName(c byte) byte {
	switch {
	case c == ' ' || c == '-':
		return '_'
	case 'A' <= c && c <= 'Z':
		return c + 'a' - 'A'
	}
	return c
}
