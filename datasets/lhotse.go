package datasets

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tokentape/tokentape/internal/skip"
)

// lhotseKind is a manifest of Lhotse: cuts, recordings, or supervisions with the
// manifest of their recordings beside them.
var lhotseKind = &kind{
	name:   "lhotse",
	speech: true,
	is: func(r *row) bool {
		return isLhotseCut(r) || isLhotseRecording(r) || r.has("recording_id", "start", "duration") && namedClip(r.value).isNull() && len(columnsOf(audioMedium, r)) == 0
	},
	read: readLhotse,
}

func isLhotseCut(r *row) bool {
	return r.has("supervisions", "duration") || strings.HasSuffix(r.get("type").label(), "Cut") && r.has("id")
}

func isLhotseRecording(r *row) bool { return r.has("sources", "sampling_rate") }

var (
	lhotseCuts         = regexp.MustCompile(`(^|[/_.-])cuts([_.-][^/]*)?\.jsonl?(\.gz)?$`)
	lhotseSupervisions = regexp.MustCompile(`(^|[/_.-])supervisions([_.-][^/]*)?\.jsonl?(\.gz)?$`)
)

func readLhotse(dec *rowDecoder, r *row, s *Sample) (err error) {
	fields := map[string]any{"id": r.get("id").label(), "start": r.get("start").label(), "duration": r.get("duration").label()}
	var recording lhotseRecording
	var supervisions []value
	switch {
	case r.has("tracks") || r.get("type").label() == "PaddingCut":
		return skip.For("a mixed or padding cut")
	case isLhotseCut(r):
		recording = newLhotseRecording(r.get("recording"))
		if supervisions, err = supervisionsOf(r); err != nil {
			return err
		}
	case isLhotseRecording(r):
		recording = newLhotseRecording(r.value)
	default:
		if recording, err = dec.recordingOf(r); err != nil {
			return err
		}
		supervisions = []value{r.value}
	}
	if !isLhotseRecording(r) { // without a start, all of the recording would be sent
		if _, err := r.time("start", time.Second); err != nil {
			return err
		}
	}
	path, err := recording.fileOf(labels(r.get("channel")))
	if err != nil {
		return err
	}
	field := cmp.Or(dec.options.PromptField, "text")
	var texts []string
	for _, supervision := range supervisions {
		text := cmp.Or(supervision.get(field).label(), supervision.get("custom").get(field).label())
		if text != "" {
			texts = append(texts, text)
		} else if field != "text" {
			return supervision.lacks(field)
		}
		fields["language"] = supervision.get("language").label()
	}
	fields[field] = strings.Join(texts, " ")
	return dec.readClip(&row{file: r.file, value: value{fields}}, value{fromRecipe(r.file, path)}, s)
}

func labels(v value) (texts []string) {
	for _, item := range v.items() {
		texts = append(texts, item.label())
	}
	return texts
}

// supervisionsOf returns those of a cut, in the order in which they are spoken.
// Their times count from the start of the cut.
func supervisionsOf(cut *row) ([]value, error) {
	seconds := func(v value, field string) float64 {
		n, _ := strconv.ParseFloat(v.get(field).label(), 64)
		return n
	}
	all := cut.get("supervisions").items()
	for _, v := range all {
		start := seconds(v, "start")
		if over := max(-start, start+seconds(v, "duration")-seconds(cut.value, "duration")); over*float64(time.Second) > float64(boundsSlack) {
			return nil, skip.For("a transcript that runs past its cut")
		}
	}
	slices.SortStableFunc(all, func(a, b value) int { return cmp.Compare(seconds(a, "start"), seconds(b, "start")) })
	return all, nil
}

type lhotseRecording struct {
	sources []lhotseSource
	// altered says that Lhotse changes the sound as it reads it, as in speed perturbation.
	altered bool
}

type lhotseSource struct {
	kind, source string
	channels     []string
}

func newLhotseRecording(v value) (r lhotseRecording) {
	for _, s := range v.get("sources").items() {
		r.sources = append(r.sources, lhotseSource{s.get("type").label(), s.get("source").label(), labels(s.get("channels"))})
	}
	r.altered = slices.ContainsFunc(v.get("transforms").items(), func(t value) bool { return t.get("name").label() != "Resample" })
	return r
}

// fileOf returns the file that holds just these channels. With none, it is the first.
func (r lhotseRecording) fileOf(channels []string) (string, error) {
	i := slices.IndexFunc(r.sources, func(s lhotseSource) bool {
		return len(channels) == 0 || len(s.channels) == 0 || slices.Equal(s.channels, channels)
	})
	switch {
	case len(r.sources) == 0:
		return "", skip.For("no audio")
	case r.altered:
		return "", skip.For("a recording with transforms")
	case i < 0:
		return "", skip.For("channels that are not a file of their own")
	}
	switch s := r.sources[i]; s.kind {
	case "file", "url":
		return s.source, nil
	case "command":
		return "", shellCommand(s.source)
	default:
		return "", &skip.Error{Reason: "audio that Lhotse keeps outside a file", Detail: fmt.Sprintf("its type is %.40q", s.kind)}
	}
}

// recordingOf looks a supervision's recording up in the manifest that is named like
// its own, which is read once.
func (d *Dataset) recordingOf(supervision *row) (lhotseRecording, error) {
	type key struct{ supervisions *file }
	type load = func() (map[string]lhotseRecording, error)
	f := supervision.file
	once, _ := d.assets.LoadOrStore(key{f}, sync.OnceValues(func() (map[string]lhotseRecording, error) {
		name := strings.Replace(filepath.Base(f.name), "supervisions", "recordings", 1)
		path, err := f.sibling(name)
		if err != nil || name == filepath.Base(f.name) || !exists(path) {
			return nil, errors.New(`supervisions need their recordings beside them, in a file named like theirs with "recordings" for "supervisions"`)
		}
		recordings := map[string]lhotseRecording{}
		return recordings, localFile(path).read(d.ctx, isLhotseRecording, func(r *row) bool {
			recordings[r.get("id").label()] = newLhotseRecording(r.value)
			return true
		})
	}))
	recordings, err := once.(load)()
	return recordings[supervision.get("recording_id").label()], err
}
