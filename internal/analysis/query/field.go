// Package query is the language of --where and --by: it selects and groups
// exchanges by their fields.
package query

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// Exchanges can be ranged over more than once, and end at their first error.
type Exchanges = iter.Seq2[*capture.Exchange, error]

// A Field is one value of an exchange: a column of export, the hour, or a label.
type Field struct {
	Name string
	kind kind
	// fractional marks a number that need not be whole.
	fractional bool
	// ofWords marks the word errors.
	ofWords bool
	// One of these reads the value. An empty text is no value.
	text    func(*capture.Exchange) string
	number  func(*capture.Exchange) (float64, bool)
	instant func(*capture.Exchange) time.Time
}

type kind int

const (
	textKind   kind = iota
	labelKind       // text, ordered as a number where it is one
	switchKind      // "true" or "false"
	codeKind        // a number that names something, and so has no ranges
	amountKind
	timeKind
	hourKind
)

// The fields that have rules of their own.
const (
	idField      = "id"
	sessionField = "session"
)

// LabelPrefix reaches a label that has the name of another field.
const LabelPrefix = "labels."

var fields = []Field{
	{Name: idField, text: (*capture.Exchange).ID},
	{Name: "run", text: func(x *capture.Exchange) string { return x.Run }},
	{Name: "number", kind: amountKind, number: func(x *capture.Exchange) (float64, bool) { return float64(x.Number), true }},
	{Name: sessionField, text: func(x *capture.Exchange) string { return x.Session }},
	{Name: "due", kind: timeKind, instant: func(x *capture.Exchange) time.Time { return x.Due }},
	{Name: "start", kind: timeKind, instant: func(x *capture.Exchange) time.Time { return x.Start }},
	{Name: "hour", kind: hourKind, instant: func(x *capture.Exchange) time.Time { return hourOf(x.Start) }},
	{Name: "dialect", text: func(x *capture.Exchange) string { return x.Dialect }},
	{Name: "model", text: func(x *capture.Exchange) string { return x.Model }},
	{Name: "path", text: Path},
	{Name: "upstream", text: func(x *capture.Exchange) string { return x.Upstream }},
	{Name: "outcome", text: func(x *capture.Exchange) string { return string(x.Outcome) }},
	{Name: "status", kind: codeKind, number: func(x *capture.Exchange) (float64, bool) { return float64(x.Reply.Status), x.Reply.Status != 0 }},
	{Name: "finish_reason", text: func(x *capture.Exchange) string { return x.Reply.FinishReason }},
	tokens("input_tokens", func(x *capture.Exchange) capture.Count { return x.Usage.Input }),
	tokens("output_tokens", func(x *capture.Exchange) capture.Count { return x.Usage.Output }),
	tokens("cached_tokens", func(x *capture.Exchange) capture.Count { return x.Usage.Cached }),
	{Name: "reasoning_tokens", kind: amountKind, number: func(x *capture.Exchange) (float64, bool) {
		return float64(x.Reply.ReasoningTokens), x.Reply.ReasoningTokens != 0
	}},
	latency(measure.FigureTTFT), latency(measure.FigureTPOT), latency(measure.FigureE2EL), latency(measure.FigureLag),
	latency(measure.FigureTTFS), latency(measure.FigureUnderrun),
	{Name: "generated_seconds", kind: amountKind, fractional: true, number: func(x *capture.Exchange) (float64, bool) {
		d, ok := measure.GeneratedAudio(x)
		return d.Seconds(), ok
	}},
	{Name: "wer", kind: amountKind, fractional: true, ofWords: true, number: func(x *capture.Exchange) (float64, bool) {
		rate := measure.SpeechOf(x).WER()
		return float64(rate), rate.Known()
	}},
	{Name: "word_edits", kind: amountKind, ofWords: true, number: func(x *capture.Exchange) (float64, bool) {
		s := measure.SpeechOf(x)
		return float64(s.Edits), s.Scored > 0
	}},
	// The rate of many clips is the sum of word_edits over the sum of these, not the mean of wer.
	{Name: "reference_words", kind: amountKind, number: func(x *capture.Exchange) (float64, bool) {
		s := measure.SpeechOf(x)
		return float64(s.Words), s.Scored > 0
	}},
	{Name: "kernel_times", kind: switchKind, text: func(x *capture.Exchange) string { return strconv.FormatBool(x.KernelTimes) }},
	{Name: "held_back", kind: switchKind, text: func(x *capture.Exchange) string { return strconv.FormatBool(x.HeldBack) }},
}

// CountsWordErrors reports whether the field is wer or word_edits.
func (f Field) CountsWordErrors() bool { return f.ofWords }

func tokens(name string, of func(*capture.Exchange) capture.Count) Field {
	return Field{Name: name, kind: amountKind, number: func(x *capture.Exchange) (float64, bool) {
		count := of(x)
		return float64(count.Tokens), count.Source != ""
	}}
}

func latency(figure measure.Figure) Field {
	return Field{Name: string(figure) + "_ms", kind: amountKind, fractional: true, number: func(x *capture.Exchange) (float64, bool) {
		d, ok := figure.Of(x)
		return float64(measure.Milliseconds(d)), ok
	}}
}

// Path is the request's target without its query.
func Path(x *capture.Exchange) string {
	path, _, _ := strings.Cut(x.Request.Target, "?")
	return path
}

// hourOf is the beginning of the hour by the local clock. Truncate would go by
// UTC, from which some zones are half an hour apart.
func hourOf(t time.Time) time.Time {
	_, offset := t.Local().Zone()
	shift := time.Duration(offset) * time.Second
	return t.Local().Add(shift).Truncate(time.Hour).Add(-shift)
}

// FieldNamed takes any name that is not built in for a label's.
func FieldNamed(name string) Field {
	if i := slices.IndexFunc(fields, func(f Field) bool { return f.Name == name }); i >= 0 {
		return fields[i]
	}
	f := Label(strings.TrimPrefix(name, LabelPrefix))
	f.Name = name
	return f
}

// IsField reports whether a name is built in, so that a label of that name would be hidden.
func IsField(name string) bool {
	return FieldNamed(name).kind != labelKind || strings.HasPrefix(name, LabelPrefix)
}

// Label is the field of a label, whatever its name.
func Label(label string) Field {
	return Field{Name: label, kind: labelKind, text: func(x *capture.Exchange) string {
		for _, l := range x.Labels {
			if l.Name == label {
				return l.Value
			}
		}
		return ""
	}}
}

// Fields lists the columns of export's tables, in order: every built-in field but the hour.
func Fields() []Field {
	return slices.DeleteFunc(slices.Clone(fields), func(f Field) bool { return f.kind == hourKind })
}

// A Type says what a field's values are, and so which method reads them.
type Type int

// The types.
const (
	TextType    Type = iota // read by Text
	BooleanType             // read by Text, as "true" or "false"
	IntegerType             // read by Number
	DecimalType             // read by Number
	TimeType                // read by Time
)

// Type is TextType for a label, whatever its values look like.
func (f Field) Type() Type {
	switch {
	case f.instant != nil:
		return TimeType
	case f.fractional:
		return DecimalType
	case f.number != nil:
		return IntegerType
	case f.kind == switchKind:
		return BooleanType
	default:
		return TextType
	}
}

// Text returns the value of a text or boolean field, if the exchange has one.
func (f Field) Text(x *capture.Exchange) (string, bool) {
	if f.text == nil {
		return "", false
	}
	text := f.text(x)
	return text, text != ""
}

// Number returns the value of a numeric field, or of a label that reads as a
// number, if the exchange has one.
func (f Field) Number(x *capture.Exchange) (float64, bool) {
	switch {
	case f.number != nil:
		return f.number(x)
	case f.kind == labelKind:
		return parseNumber(f.text(x))
	default:
		return 0, false
	}
}

// Time returns the value of a time field, if the exchange has one.
func (f Field) Time(x *capture.Exchange) (time.Time, bool) {
	if f.instant == nil {
		return time.Time{}, false
	}
	at := f.instant(x)
	return at, !at.IsZero()
}

// IsSession reports whether the field has no value until the sessions are found.
func (f Field) IsSession() bool { return f.Name == sessionField && f.kind != labelKind }

func (f Field) isIn(x *capture.Exchange) bool {
	switch {
	case f.number != nil:
		_, ok := f.number(x)
		return ok
	case f.instant != nil:
		return !f.instant(x).IsZero()
	default:
		return f.IsSession() || f.text(x) != ""
	}
}

// An UnknownFieldError is about a field that no exchange has.
type UnknownFieldError struct {
	Name string
	// Fields are those that some exchange has, the labels first.
	Fields []string
}

func (e *UnknownFieldError) Error() string {
	return fmt.Sprintf("no exchange has the field %q; there are %s", e.Name, strings.Join(e.Fields, ", "))
}

// maxLabelsListed caps the labels that an UnknownFieldError names.
const maxLabelsListed = 50

// Check returns an UnknownFieldError unless some exchange has each of the fields,
// or there are no exchanges. It reads only as far as it must.
func Check(exchanges Exchanges, wanted ...Field) error {
	wanted = slices.DeleteFunc(slices.Clone(wanted), Field.IsSession)
	if len(wanted) == 0 {
		return nil
	}
	seen, labels := make([]bool, len(fields)), map[string]bool{}
	for x, err := range exchanges {
		if err != nil {
			return err
		}
		if wanted = slices.DeleteFunc(wanted, func(f Field) bool { return f.isIn(x) }); len(wanted) == 0 {
			return nil
		}
		for i := range fields {
			seen[i] = seen[i] || fields[i].isIn(x)
		}
		for _, l := range x.Labels {
			if l.Value != "" && len(labels) < maxLabelsListed {
				labels[l.Name] = true
			}
		}
	}
	if !slices.Contains(seen, true) {
		return nil
	}
	unknown := &UnknownFieldError{Name: wanted[0].Name}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		if FieldNamed(name).kind != labelKind {
			name = LabelPrefix + name
		}
		unknown.Fields = append(unknown.Fields, name)
	}
	for i, f := range fields {
		if seen[i] {
			unknown.Fields = append(unknown.Fields, f.Name)
		}
	}
	return unknown
}
