package datasets

import (
	"unicode"
	"unicode/utf8"
)

// kind is one layout of dataset.
type kind struct {
	name  string
	timed bool
	// timeless, if set, reports whether a first row shows that this file has no times.
	timeless func(r *row) bool
	// is reports whether a first row looks like this kind. It is nil for the
	// synthetic ones.
	is func(r *row) bool
	// read fills s from a row. It copies what it keeps: the row is reused.
	read func(dec *rowDecoder, r *row, s *Sample) error
	// readMany stands in for read where a row holds any number of samples. It calls
	// add with the reader of each, and stops when that returns false.
	readMany func(dec *rowDecoder, r *row, add addSample) error
	// countTurns, if set, spares an index the reading of whole samples.
	countTurns func(r *row) int
	// generate is set for a synthetic kind.
	generate func(Synthetic, vocabulary) (*generator, error)
	// speech kinds take Options.PromptField for the transcript's field.
	speech bool
}

type addSample func(read func(*Sample) error) (more bool)

// kinds is in order of recognition: one whose fields include another's comes first.
// To add one, copy a small file such as alpaca.go and list it here.
var kinds = []*kind{
	exportKind,
	harKind,
	liteLLMKind,
	otelKind,
	wekaKind,
	traceLabKind,
	dynamoKind,
	batchKind,
	requestBodiesKind,
	aiperfKind,
	visionArenaKind,
	shareGPTKind,
	mtBenchKind,
	kaldiKind,
	ljSpeechKind,
	webDatasetKind,
	lhotseKind,
	nemoKind,
	speechBrainKind,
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
	vidurKind,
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

// sameName compares names as people retype them: without regard to case, or to
// spaces, hyphens and underscores.
func sameName(a, b string) bool {
	for a != "" || b != "" {
		var x, y rune
		x, a = nextLetter(a)
		if y, b = nextLetter(b); x != y {
			return false
		}
	}
	return true
}

// nextLetter returns the first rune that counts in a name, in lower case, or -1.
func nextLetter(name string) (letter rune, rest string) {
	for i, r := range name {
		if r != '_' && r != '-' && !unicode.IsSpace(r) {
			_, size := utf8.DecodeRuneInString(name[i:])
			return unicode.ToLower(r), name[i+size:]
		}
	}
	return -1, ""
}
