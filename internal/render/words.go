package render

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/api/wer"
)

// wordErrorKinds adds the rows under the word error rate.
func (p *page) wordErrorKinds(s measure.Speech) {
	if s.Scored == 0 {
		return
	}
	if s.KindsKnown() {
		p.count("Substituted words", int(s.Substitutions))
		p.count("Deleted words", int(s.Deletions))
		p.count("Inserted words", int(s.Insertions))
	}
	p.count("Reference words", int(s.Words))
	p.row("Normalizer", PlainName(s.Normalizer))
}

func wordErrorKeys(s measure.Speech) Object {
	if s.Scored == 0 {
		return nil
	}
	count := func(n int64) any {
		if !s.KindsKnown() {
			return nil
		}
		return n
	}
	return Object{
		{"substitutions", count(s.Substitutions)}, {"deletions", count(s.Deletions)}, {"insertions", count(s.Insertions)},
		{"reference_words", s.Words}, {"normalizer", s.Normalizer},
	}
}

// clipName is the file's name or, for audio that has none, the id of its row.
func clipName(x *capture.Exchange) string {
	switch {
	case x.Speech == nil || x.Speech.Words == 0:
		return ""
	case x.Speech.Clip == "" && x.Origin != nil:
		return x.Origin.ID
	}
	return x.Speech.Clip
}

func wordErrorWords(x *capture.Exchange) string {
	s := measure.SpeechOf(x)
	if s.Scored == 0 {
		return ""
	}
	words := fmt.Sprintf("%d in %s", s.Edits, english.Plural(int(s.Words), "word", ""))
	if s.Edits > 0 && s.KindsKnown() {
		words += fmt.Sprintf(": %d substituted, %d deleted, %d inserted", s.Substitutions, s.Deletions, s.Insertions)
	}
	return words
}

const (
	alignmentWidth = 72
	// alignmentBlocks is how many blocks of three lines are shown without --full.
	alignmentBlocks = 10
)

// alignment writes the reference over the transcript, with a letter under each error.
func (p *page) alignment(s *capture.Speech, full bool) {
	if s == nil || s.Reference == "" {
		return
	}
	p.printf("\nWords, after the %s normalizer\n", PlainName(s.Normalizer))
	blocks, shown := alignedBlocks(strings.Fields(s.Reference), strings.Fields(s.Transcript)), 0
	for _, b := range blocks {
		marks := strings.TrimSpace(b[2])
		if !full && len(blocks) > alignmentBlocks && (marks == "" || shown == alignmentBlocks) {
			continue
		}
		if shown++; shown > 1 {
			p.printf("\n")
		}
		for i, label := range []string{"reference", "transcript", ""} {
			if line := strings.TrimRight(fmt.Sprintf("  %-12s%s", label, b[i]), " "); line != "" {
				p.printf("%s\n", line)
			}
		}
	}
	if shown < len(blocks) {
		p.printf("  [%d of %d lines, those with the first errors; --full shows all]\n", shown, len(blocks))
	}
}

// alignedBlocks folds an alignment into lines of reference, transcript and marks.
func alignedBlocks(reference, transcript []string) (blocks [][3]string) {
	used := alignmentWidth
	for _, edit := range wer.Align(reference, transcript) {
		cells := [3]string{"*", "*", string(edit)}
		if edit != wer.Insertion {
			cells[0], reference = PlainName(reference[0]), reference[1:]
		}
		if edit != wer.Deletion {
			cells[1], transcript = PlainName(transcript[0]), transcript[1:]
		}
		columns := max(terminalWidth(cells[0]), terminalWidth(cells[1]), 1) + 1
		if used += columns; used > alignmentWidth {
			blocks, used = append(blocks, [3]string{}), columns
		}
		for i, cell := range cells {
			blocks[len(blocks)-1][i] += cell + strings.Repeat(" ", columns-terminalWidth(cell))
		}
	}
	return blocks
}

func terminalWidth(text string) (columns int) {
	for _, r := range text {
		columns += cellsOf(r)
	}
	return columns
}
