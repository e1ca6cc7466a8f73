package datasets

import (
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

// clipsKind is audio files with no table. A transcript is a text file of a clip's name.
var clipsKind = &kind{
	name:   "clips",
	speech: true,
	is:     func(r *row) bool { return r.has(clipField) },
	read: func(dec *rowDecoder, r *row, s *Sample) error {
		if err := r.need(clipField); err != nil {
			return err
		}
		fields := map[string]any{}
		for _, clip := range []string{r.file.name, r.get(twinField).label()} {
			if clip == "" {
				continue
			}
			if err := readSidecars(dec.ctx, sidecarStems(clip), fields, loadSidecar); err != nil {
				return err
			}
		}
		return dec.readClip(&row{file: r.file, value: value{fields}}, r.get(clipField), s)
	},
}

// Fields of the rows that we make for audio files. A twin is a text file of the
// clip's name in another folder.
const (
	clipField = "(clip)"
	twinField = "(twin)"
)

func loadSidecar(name string) ([]byte, error) {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil, nil
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(io.LimitReader(f, maxListLine+1))
}

// clipRow makes a row for the clip called name beside f.
func clipRow(f *file, name, transcript string) *row {
	return &row{file: f, value: value{map[string]any{clipField: name, "text": transcript}}}
}

// useClips opens no file itself, so one that is not audio is a skipped row. twins has
// the text files of some clips, by the clips' paths.
func (d *Dataset) useClips(clips []*file, twins map[string]string) {
	d.rows = func(yield func(*row, error) bool) {
		for _, f := range clips {
			fields := map[string]any{clipField: filepath.Base(f.name), twinField: twins[f.name]}
			if !yield(&row{file: f, value: value{fields}}, nil) {
				return
			}
		}
	}
}

var (
	transcriptName = regexp.MustCompile(`(?i)(\.(txt|lab|trn|stm|srt|vtt|textgrid)|(^|/)(text|transcript[a-z]*))$`)
	paperworkName  = regexp.MustCompile(`(?i)readme|licen[sc]e|copying|notes`)
)

// withoutSidecars returns the names that are not those of a clip's own text files.
func (f folder) withoutSidecars(is func(name string) bool) []string {
	stems := map[string]bool{}
	for _, clip := range f.matching(audioName.MatchString) {
		for _, stem := range sidecarStems(clip) {
			stems[stem] = true
		}
	}
	return f.matching(func(name string) bool {
		if !is(name) {
			return false
		}
		return !sidecarName.MatchString(name) || !stems[sidecarStems(name)[0]] && !stems[beforeDots(name)]
	})
}

// useFolderOfClips finds the transcripts that lie in a folder of their own, as VCTK's
// txt beside wav48, and warns of text files that belong to no clip.
func (d *Dataset) useFolderOfClips(f folder, clips []string) {
	stem := func(name string) string { return strings.TrimSuffix(path.Base(name), path.Ext(name)) }
	texts := f.withoutSidecars(func(name string) bool { return transcriptName.MatchString(name) && !paperworkName.MatchString(name) })
	clipsOf, textCount := map[string][]string{}, map[string]int{}
	for _, clip := range clips {
		clipsOf[stem(clip)] = append(clipsOf[stem(clip)], clip)
	}
	for _, text := range texts {
		textCount[stem(text)]++
	}
	twins, unused := map[string]string{}, ""
	for _, text := range texts {
		if own := clipsOf[stem(text)]; len(own) == 1 && textCount[stem(text)] == 1 && sidecarName.MatchString(text) {
			twins[f.path(own[0])] = f.path(text)
		} else if unused == "" {
			unused = text
		}
	}
	if unused != "" && d.kind != clipsKind && len(clips) == len(f.matching(audioName.MatchString)) {
		d.warnings = append(d.warnings, fmt.Sprintf("The file %q is not used. A clip's transcript is the .txt file of its name, or is given by a table such as metadata.csv.", unused))
	}
	d.useClips(f.files(clips), twins)
}
