package compare

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"hash/crc64"
	"hash/maphash"
	"math"
	"slices"
	"strings"
	"unique"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/answer"
	"github.com/tokentape/tokentape/internal/analysis/settings"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

// Past either of these on a side, the answers of a sample of the requests are compared.
const (
	mostAnswers     = 50_000
	mostAnswerBytes = 1 << 30
)

// A digest is what is kept of an answer: enough to tell it from another, and no text.
type digest struct {
	// request is its number in the requestIndex, and repeat that of its run on its side.
	request, repeat int
	ref             AnswerRef
	// skip is empty if the answer was judged.
	skip answer.Skip
	// exact says that the same prompt should get the same text: greedy, or a transcript.
	exact, transcript bool
	// promptTokens is the engine's own count, or 0.
	promptTokens int32
	// prompt is a hash, and unsalted the same but for a salt's digits. 0 is unknown.
	prompt, unsalted uint64
	// tools is a hash of the set of those called, or 0, and text one of all that was generated.
	tools, text uint64
	// beginnings are hashes of the text up to each of PartedWithin.
	beginnings [len(PartedWithin)]uint32
	finish     string
	failed     []string
}

// natural reports whether the answer is known and its length was not forced.
func (d *digest) natural() bool { return d.skip == "" || d.skip == answer.Cut }

// partsFrom returns the index in Texts.Parted of two texts that differ.
func (d *digest) partsFrom(other *digest) (i int) {
	for i < len(d.beginnings) && d.beginnings[i] == other.beginnings[i] {
		i++
	}
	return i
}

var hashTable = crc64.MakeTable(crc64.ECMA)

// hashText has no seed, so that a comparison comes out the same each time.
func hashText(text string) uint64 { return crc64.Checksum([]byte(text), hashTable) }

// readAnswers reads the bodies of both sides. It returns nil if a side has no answers.
func readAnswers(index *requestIndex, baseSource, newSource Source, base, new *input) (*Answers, error) {
	if baseSource.bodies == nil || newSource.bodies == nil || !base.hasAnswers || !new.hasAnswers {
		return nil, nil
	}
	r := &answerReader{index: index, seed: maphash.MakeSeed()}
	r.share = min(1, mostAnswers/float64(max(base.Requests, new.Requests)), mostAnswerBytes/float64(max(base.bodyBytes, new.bodyBytes)))
	baseDigests, err := r.read(baseSource, base)
	if err != nil {
		return nil, err
	}
	newDigests, err := r.read(newSource, new)
	if err != nil {
		return nil, err
	}
	// --extra-body can change what a template makes of a prompt.
	if base.settings.ExtraBody != new.settings.ExtraBody {
		for i := range newDigests {
			newDigests[i].promptTokens = 0
		}
	}
	session := func(number int) uint32 {
		if base.sent(number) {
			return base.requests[number].session
		}
		return new.requests[number].session
	}
	a := compareAnswers(baseDigests, newDigests, session, func(number int) string { return string(index.id(number)) })
	a.Sampled = r.share
	return a, nil
}

func (s *observations) noteAnswer(x *capture.Exchange) {
	s.bodyBytes += x.Request.Size + x.Reply.Size
	if !s.hasUnpinned && isAnswer(x) {
		s.hasAnswers, s.hasUnpinned = true, answer.SkipOf(x) != answer.Pinned
	}
}

// isAnswer tells, without its bodies, whether an exchange generated or transcribed anything.
func isAnswer(x *capture.Exchange) bool {
	skip := answer.SkipOf(x)
	return skip != answer.Failed && skip != answer.NoAnswer
}

// An answerReader makes the digests of both sides.
type answerReader struct {
	index   *requestIndex
	checker answer.Checker
	seed    maphash.Seed
	// share of the requests are read.
	share float64
}

// sampled spreads the sample evenly, in step with no period that a trace may have.
func (r *answerReader) sampled(number int) bool {
	_, fraction := math.Modf(float64(number) * math.Phi)
	return fraction < r.share
}

func (r *answerReader) read(source Source, side *input) (digests []digest, err error) {
	type runInfo struct {
		id       string
		repeat   int
		settings settings.Settings
	}
	runs, repeats := map[string]*runInfo{}, map[string]int{}
	for _, run := range source.runs {
		name := repeatName(run)
		if _, seen := repeats[name]; !seen {
			repeats[name] = len(repeats)
		}
		runs[run.ID] = &runInfo{run.ID, repeats[name], settings.Parse(run.Settings)}
	}
	for x, err := range source.bodies(capture.Query{RequestBodies: true, ReplyBodies: side.hasUnpinned}) {
		if err != nil {
			return nil, fmt.Errorf("reading the answers of %s: %w", source.name, err)
		}
		number, known := r.index.find(x)
		if !known || !side.sent(number) || !r.sampled(number) || !side.kept(x) || !isAnswer(x) {
			continue
		}
		run := runs[x.Run]
		if d, ok := r.digest(x, &run.settings); ok {
			d.request, d.repeat = number, run.repeat
			d.ref = AnswerRef{ID: x.ID(), run: run.id, bodies: source.bodies, start: x.Start}
			digests = append(digests, d)
		}
	}
	return digests, nil
}

func (r *answerReader) digest(x *capture.Exchange, run *settings.Settings) (d digest, ok bool) {
	a := answer.Of(x)
	switch d.skip = a.Skip; d.skip {
	case "":
		for _, check := range r.checker.Check(a).Failed {
			d.failed = append(d.failed, string(check))
		}
	case answer.NoAnswer:
		return d, false
	}
	if x.Dialect == dialect.Transcription.Name() {
		// The request's id stands for its audio.
		d.exact, d.transcript, d.prompt = true, true, 1
		d.setText(strings.Join(strings.Fields(a.Text), " "))
		return d, true
	}
	d.exact, d.finish = run.Greedy, unique.Make(string(a.Finish)).Value()
	d.prompt, d.unsalted = r.hashPrompt(x, run.Cache == "salt")
	if x.Usage.Input.Source == capture.FromEngine {
		d.promptTokens = int32(min(x.Usage.Input.Tokens, math.MaxInt32))
	}
	names, generated := make([]string, len(a.Calls)), []string{a.Reasoning, a.Text}
	for i, call := range a.Calls {
		names[i], generated = call.Name, append(generated, call.Name, call.Arguments)
	}
	if slices.Sort(names); len(names) > 0 {
		d.tools = hashText(strings.Join(slices.Compact(names), "\n")) | 1
	}
	if d.exact {
		d.setText(strings.Join(generated, ""))
	}
	return d, true
}

func (d *digest) setText(text string) {
	d.text = hashText(text)
	for i, characters := range PartedWithin {
		end := len(text)
		for offset := range text {
			if characters--; characters < 0 {
				end = offset
				break
			}
		}
		d.beginnings[i] = crc32.ChecksumIEEE([]byte(text[:end]))
	}
}

// hashPrompt hashes what a template is given, and not the fields that a replay edits.
// A prompt is unknown if the engine holds its history, or the stored copy is not what was sent.
func (r *answerReader) hashPrompt(x *capture.Exchange, salted bool) (whole, unsalted uint64) {
	if x.Request.Body == nil || x.Masked.Request {
		return 0, 0
	}
	prompt, err := content.RequestOf(x).Prompt()
	if err != nil || prompt.Stateful {
		return 0, 0
	}
	var h maphash.Hash
	h.SetSeed(r.seed)
	write := func(texts ...string) {
		for _, text := range texts {
			maphash.WriteComparable(&h, len(text))
			_, _ = h.WriteString(text)
		}
	}
	var tags []string
	write(x.Dialect, prompt.Tools)
	for _, turn := range prompt.Turns {
		write(turn.Role)
		for _, part := range turn.Parts {
			before, tag, after := part.Text, "", ""
			if salted && part.Kind == dialect.Text {
				before, tag, after = cutSaltTag(part.Text)
			}
			if tag != "" {
				tags = append(tags, tag)
			}
			var ids []byte
			for _, id := range part.IDs {
				ids = binary.AppendVarint(ids, int64(id))
			}
			write(part.Name, before, after, string(ids))
		}
	}
	unsalted = h.Sum64() | 1
	write(tags...)
	return h.Sum64() | 1, unsalted
}

// cutSaltTag finds the nine digits and a space that --cache salt puts at the start of
// a text, or of its second line.
func cutSaltTag(text string) (before, tag, after string) {
	const digits = 9
	for _, at := range []int{0, strings.IndexByte(text, '\n') + 1} {
		if rest := text[at:]; len(rest) > digits && rest[digits] == ' ' && strings.Trim(rest[:digits], "0123456789") == "" {
			return text[:at], rest[:digits], rest[digits:]
		}
	}
	return text, "", ""
}
