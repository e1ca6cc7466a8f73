package datasets

import (
	"bytes"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/tokentape/tokentape/internal/skip"
)

func TestNarrow(t *testing.T) {
	t.Setenv("PATH", "")
	const ms, clips = time.Millisecond, "../internal/api/audio/testdata/" // each has 1.25 s
	for _, c := range []struct {
		file       string
		start, end time.Duration
		name       string
		duration   time.Duration
		skipped    string
	}{
		{"plain.flac", 250 * ms, 750 * ms, "plain.wav", 500 * ms, ""},
		{"piped.flac", 1000 * ms, toEnd, "piped.wav", 250 * ms, ""},
		{"plain.flac", 1000 * ms, 1700 * ms, "plain.wav", 250 * ms, ""},
		{"plain.flac", 0, 1200 * ms, "plain.wav", 1200 * ms, ""},
		{"plain.flac", 0, 1245 * ms, "plain.flac", 1250 * ms, ""},
		{"vbr.mp3", 0, 1200 * ms, "vbr.mp3", 1250 * ms, ""},
		{"vbr.mp3", 0, 1100 * ms, "", 0, "a segment that needs ffmpeg on the PATH"},
		{"plain.flac", 1000 * ms, 1800 * ms, "", 0, "a segment outside its recording"},
		{"plain.flac", 1250 * ms, toEnd, "", 0, "a segment outside its recording"},
		{"plain.flac", -ms, 500 * ms, "", 0, "a segment outside its recording"},
		{"plain.flac", 0, 0, "", 0, "an empty segment"},
		{"plain.flac", ms, ms + 1, "", 0, "an empty segment"},
	} {
		inFile, err := audioMedium.inFile(clips + c.file)
		check(t, err)
		whole, err := os.ReadFile(clips + c.file)
		check(t, err)
		embedded, err := audioMedium.embedded(c.file, whole)
		check(t, err)
		for _, a := range []*asset{inFile, embedded} {
			clip := &Audio{Media: a.Media, Duration: a.duration}
			err := new(Dataset).narrow(clip, c.start, c.end)
			if s, ok := errors.AsType[*skip.Error](err); c.skipped != "" {
				if !ok || s.Reason != c.skipped {
					t.Errorf("%v: got %v", c, err)
				}
				continue
			}
			check(t, err)
			data, err := clip.Bytes()
			check(t, err)
			sent, err := audioMedium.embedded(clip.Name, data)
			check(t, err)
			if clip.Name != c.name || clip.Duration != c.duration || sent.duration != c.duration || sent.Size != clip.Size || sent.MIME != clip.MIME {
				t.Errorf("%v: got %+v, which holds %+v", c, clip, sent)
			}
		}
	}
}

func TestNarrowKeepsRecordingsApart(t *testing.T) {
	d := new(Dataset)
	// Both hold the same 8-bit samples, behind headers of different sizes.
	var parts [][]byte
	for _, name := range []string{"piped.wav", "rf64.wav"} {
		a, err := audioMedium.inFile("../internal/api/audio/testdata/" + name)
		check(t, err)
		clip := &Audio{Media: a.Media, Duration: a.duration}
		check(t, d.narrow(clip, time.Second/2, time.Second))
		data, err := clip.Bytes()
		check(t, err)
		parts = append(parts, data)
	}
	if !bytes.Equal(parts[0], parts[1]) {
		t.Error("the parts differ")
	}
}
