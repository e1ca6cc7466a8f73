package datasets

import "path/filepath"

// clipsKind is audio files with no transcripts.
var clipsKind = &kind{
	name:   "clips",
	speech: true,
	is:     func(r *row) bool { return r.has(clipField) },
	read:   clipIn(clipField),
}

// clipField is a field of the rows that we make for audio files.
const clipField = "(clip)"

// clipRow makes a row for the clip called name beside f.
func clipRow(f *file, name, transcript string) *row {
	return &row{file: f, value: value{map[string]any{clipField: name, "text": transcript}}}
}

// useClips opens no file itself, so one that is not audio is a skipped row.
func (d *Dataset) useClips(clips []*file) {
	d.rows = func(yield func(*row, error) bool) {
		for _, f := range clips {
			if !yield(clipRow(f, filepath.Base(f.name), ""), nil) {
				return
			}
		}
	}
}
