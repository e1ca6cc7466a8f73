package datasets

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// noteUnused adds a warning that names the row's fields that match and hold
// something. The remedy is a sentence that says how to have them used.
func (d *Dataset) noteUnused(r *row, matches func(field string) bool, remedy string) {
	const most = 6
	var fields []string
	for _, key := range r.keys() {
		if len(fields) < most && matches(key) && r.get(key).holdsSomething() {
			fields = append(fields, fmt.Sprintf("%.40q", key))
		}
	}
	if len(fields) > 0 {
		d.warnings = append(d.warnings, fmt.Sprintf("The rows' %s %s not used. %s",
			english.WordSeries(fields, "and"), english.PluralWord(len(fields), "is", "are"), remedy))
	}
}

// oneOf matches a field with one of the names, however it is spelled.
func oneOf(names ...string) func(field string) bool {
	return func(field string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return sameName(field, name) })
	}
}

// holdsSomething reports whether the value is more than null, blank text or a list of those.
func (v value) holdsSomething() bool {
	return slices.ContainsFunc(v.items(), func(item value) bool {
		text, isText := item.text()
		text = strings.TrimSpace(text)
		return !isText || text != "" && text != "[]"
	})
}

// noteUnusedText warns of what the first row of a set of prompts holds in vain.
func (d *Dataset) noteUnusedText(r *row) {
	if !d.timed {
		d.noteUnused(r, oneOf(timeFields...),
			`To send prompts at their own times, give each row a "timestamp" in milliseconds, and use --format aiperf.`)
	}
	material, used := slices.Concat(materialFields, historyFields), []string{}
	switch d.kind {
	case customKind:
		material, used = append(material, "instruction", "input"), append(used, d.promptField)
	case alpacaKind:
		material = append(material, "question", "query")
		if r.get("input").isEmpty() {
			used = append(used, "context")
		}
	case shareGPTKind, mtBenchKind:
	default:
		return
	}
	if _, isList := r.unpacked(r.filled(historyFields...)).list(); isList && (d.kind == customKind || d.kind == alpacaKind) {
		used = append(used, historyFields...)
	}
	d.noteUnused(r, func(field string) bool { return oneOf(material...)(field) && !oneOf(used...)(field) },
		"What belongs to a prompt must be in its text.")
	if !r.filled(imageFields...).holdsSomething() {
		d.noteUnused(r, func(field string) bool {
			return imageName.MatchString(r.get(field).label()) && !oneOf("file_name", "id", d.promptField)(field)
		}, `To send an image, name it in "image".`)
	}
	if d.kind != customKind {
		d.noteUnused(r, oneOf(outputLengthFields...), `Only rows with a "prompt" state the length of their reply.`)
	}
}
