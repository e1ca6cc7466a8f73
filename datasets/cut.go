package datasets

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/api/audio"
	"github.com/tokentape/tokentape/internal/skip"
)

// toEnd, like any negative end, stands for the end of the recording.
const toEnd time.Duration = -1

const (
	// maxOvershoot is how far past its recording a segment may end, as in Kaldi.
	maxOvershoot = 500 * time.Millisecond
	// A segment from 0 is the whole clip if it falls short by no more than a
	// manifest's rounding or, in a lossy format, an encoder's padding.
	roundingSlack = 10 * time.Millisecond
	paddingSlack  = 200 * time.Millisecond
)

// narrow makes clip the part of itself from start to end, which is cut when its
// Bytes are read. A part that cannot be had gives a skip.Error.
func (d *Dataset) narrow(clip *Audio, start, end time.Duration) error {
	name, extension := clip.Name, path.Ext(clip.Name)
	slack := roundingSlack
	if extension != ".wav" && extension != ".flac" {
		slack = max(slack, min(paddingSlack, clip.Duration/20))
	}
	if end < 0 {
		end = clip.Duration
	}
	detail := fmt.Sprintf("%g to %g s of %.200q, which has %g s", start.Seconds(), end.Seconds(), name, clip.Duration.Seconds())
	empty := &skip.Error{Reason: "an empty segment", Detail: detail}
	switch {
	case start < 0 || start >= clip.Duration || end > clip.Duration+maxOvershoot:
		return &skip.Error{Reason: "a segment outside its recording", Detail: detail}
	case end <= start:
		return empty
	case start == 0 && end >= clip.Duration-slack:
		return nil
	}

	whole := clip.Media
	cutter, err := d.cachedCutter(whole)
	if err != nil {
		return err
	}
	part := cutter.Part(start, min(end, clip.Duration))
	switch {
	case part.Duration == 0:
		return empty
	case part.Size > maxMediaBytes:
		return &skip.Error{Reason: "a segment larger than 1 GiB", Detail: detail}
	}
	clip.Duration = part.Duration
	clip.Media = Media{Name: strings.TrimSuffix(name, extension) + ".wav", MIME: "audio/wav", Size: part.Size}
	clip.load = func() ([]byte, error) {
		data, err := withRecording(whole, part.WAV)
		if err != nil {
			return nil, fmt.Errorf("cutting %s: %w", detail, err)
		}
		return data, nil
	}
	return nil
}

// cachedCutter looks into a file once, however many segments it has. One that
// cannot be cut gives a skip.Error.
func (d *Dataset) cachedCutter(m Media) (*audio.Cutter, error) {
	type key string
	if known, ok := d.assets.Load(key(m.path)); ok {
		return known.(*audio.Cutter), nil
	}
	format := strings.TrimPrefix(path.Ext(m.Name), ".")
	cutter, err := withRecording(m, func(r audio.Recording) (*audio.Cutter, error) { return audio.NewCutter(r, format) })
	switch {
	case errors.Is(err, audio.ErrNoFFmpeg):
		return nil, &skip.Error{Reason: "a segment that needs ffmpeg on the PATH", Detail: fmt.Sprintf("of %.200q", m.Name)}
	case err != nil:
		return nil, &skip.Error{Reason: "damaged audio", Detail: fmt.Sprintf("%.200q %v", m.Name, err)}
	case m.path != "":
		d.assets.Store(key(m.path), cutter)
	}
	return cutter, nil
}

// withRecording lets use read parts of a clip, without loading all of a file.
func withRecording[T any](m Media, use func(audio.Recording) (T, error)) (result T, err error) {
	if m.path == "" {
		data, err := m.Bytes()
		if err != nil {
			return result, err
		}
		return use(audio.Recording{SectionReader: io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))})
	}
	c, err := reopen(m.path, m.Size)
	if err != nil {
		return result, err
	}
	defer c.Close()
	return use(audio.Recording{SectionReader: io.NewSectionReader(c, 0, m.Size), Path: m.path})
}
