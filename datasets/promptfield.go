package datasets

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize/english"
)

// promptCandidates returns the row's fields that are named as prompts often are.
func promptCandidates(r *row) (fields []string) {
	isNamed := oneOf(otherPromptFields...)
	for _, key := range r.keys() {
		if isNamed(key) && !isTokenList(r.get(key)) && (r.get(key).keys() == nil || r.get(key).nameOf(speakerFields...) != "") {
			fields = append(fields, key)
		}
	}
	return fields
}

// guessPromptField returns the one field that can be the prompt of a row with no
// "prompt", or "".
func guessPromptField(r *row) string {
	fields := promptCandidates(r)
	if len(fields) != 1 || whyNotPrompts(r) != "" {
		return ""
	}
	for _, trace := range []*kind{bailianKind, mooncakeKind, azureKind, burstGPTKind, vidurKind} {
		if trace.is(r) {
			return ""
		}
	}
	return fields[0]
}

// whyNotPrompts says what a row is whose text would be mistaken for a prompt, or "".
func whyNotPrompts(r *row) string {
	if _, isRole := roles[lower(r.get("role", "from"))]; isRole {
		return `each row is a single message; gather those of a conversation in a list under "messages"`
	}
	for _, key := range r.keys() {
		field := r.get(key)
		if audioName.MatchString(cmp.Or(field.label(), field.get("path").label())) && !oneOf(otherPromptFields...)(key) {
			return fmt.Sprintf(`%.40q names a clip; call that field "audio" to have it transcribed`, key)
		}
	}
	return ""
}

// settlePromptField chooses by the first row where custom prompts are.
func (d *Dataset) settlePromptField(r *row) {
	d.promptField = cmp.Or(d.options.PromptField, "prompt")
	// With Options.Format the row may be of another kind, such as Alpaca with its "input".
	if d.kind != customKind || d.options.PromptField != "" || r.has("prompt") || recognise(r, d.options) != customKind {
		return
	}
	if field := guessPromptField(r); field != "" {
		d.promptField = field
		d.notef("reading the prompts of %s from %q", r.file.name, field)
	}
}

// noPromptField is the error for a row that lacks the field of its prompt.
func noPromptField(r *row, field string) error {
	const remedy = "name the prompt's field with --prompt-field"
	fields := promptCandidates(r)
	if why := whyNotPrompts(r); why != "" && len(fields) > 0 {
		return fmt.Errorf("%w: %s, or %s", r.lacks(field), why, remedy)
	}
	if len(fields) > 1 && field == "prompt" {
		for i := range fields {
			fields[i] = strconv.Quote(fields[i])
		}
		return fmt.Errorf("%w, and it could be %s; %s", r.lacks(field), english.WordSeries(fields, "or"), remedy)
	}
	if i := slices.IndexFunc(r.keys(), func(key string) bool { return holdsRows(r.get(key)) }); i >= 0 && len(fields) == 0 {
		return fmt.Errorf("%w; if the rows are those inside %.40q, take them out with jq, else %s", r.lacks(field), r.keys()[i], remedy)
	}
	return fmt.Errorf("%w; %s", r.lacks(field), remedy)
}

func holdsRows(v value) bool {
	items, _ := v.list()
	return len(items) > 0 && items[0].keys() != nil
}
