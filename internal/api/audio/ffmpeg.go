package audio

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// ffmpegLead is how many seconds are decoded before a part, at least. A lossy
	// decoder needs earlier packets to give the right samples.
	ffmpegLead = 1
	// ffmpegShortfall is how much less sound than Probe counts a recording may hold,
	// because of an encoder's padding.
	ffmpegShortfall = 250 * time.Millisecond
	ffmpegTimeout   = 5 * time.Minute
)

// demuxers are ffmpeg's names for the formats, where they differ from ours.
var demuxers = map[string]string{"opus": "ogg", "m4a": "mov", "webm": "matroska"}

// ffmpegCutter has ffmpeg decode each part to 16 bits.
func ffmpegCutter(r Recording, format string) (*Cutter, error) {
	program, err := exec.LookPath("ffmpeg")
	if err != nil {
		return nil, ErrNoFFmpeg
	}
	f := ffmpeg{program, cmp.Or(demuxers[format], format)}
	// An empty part tells the rate and the channels, and that ffmpeg has the decoder.
	empty, err := f.decode(r, 0, "-t", "0", "-f", "wav")
	if err != nil {
		return nil, err
	}
	header, _, err := wavHeader(Recording{SectionReader: io.NewSectionReader(bytes.NewReader(empty), 0, int64(len(empty)))})
	if err != nil {
		return nil, fmt.Errorf("ffmpeg's output: %w", err)
	}
	rate, frameSize := wavFrames(header)
	if rate == 0 || frameSize == 0 {
		return nil, errNoRate
	}
	return &Cutter{header, func(r Recording, first int64, samples []byte) error {
		seek := max(0, first/rate-ffmpegLead)
		if format == "webm" {
			seek = 0 // its timestamps are rounded, and a seek lands milliseconds off
		}
		first -= seek * rate
		trim := fmt.Sprintf("atrim=start_sample=%d:end_sample=%d", first, first+int64(len(samples))/frameSize)
		decoded, err := f.decode(r, seek, "-af", trim, "-f", "s16le")
		if err != nil {
			return err
		}
		missing := int64(len(samples)-copy(samples, decoded)) / frameSize
		if short := time.Duration(missing) * time.Second / time.Duration(rate); short > ffmpegShortfall {
			return fmt.Errorf("ffmpeg finds no sound for the last %v of the part", short)
		}
		return nil
	}}, nil
}

type ffmpeg struct{ program, demuxer string }

// decode returns what ffmpeg writes for the first sound track, from a second on.
func (f ffmpeg) decode(r Recording, second int64, output ...string) (decoded []byte, err error) {
	path := r.Path
	if path == "" { // a pipe will not do, as ffmpeg must seek
		if path, err = temporaryCopy(r); err != nil {
			return nil, err
		}
		defer os.Remove(path)
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	var seek []string
	if second > 0 {
		seek = []string{"-ss", strconv.FormatInt(second, 10)}
	}
	ctx, cancel := context.WithTimeout(context.Background(), ffmpegTimeout)
	defer cancel()
	// The path comes from a dataset. With "file:" it is neither an option nor a URL,
	// and with the demuxer named, neither its name nor its content makes it a playlist.
	decoded, err = exec.CommandContext(ctx, f.program, slices.Concat(
		[]string{"-nostdin", "-v", "error", "-protocol_whitelist", "file", "-f", f.demuxer}, seek,
		[]string{"-i", "file:" + path, "-map", "0:a:0", "-c:a", "pcm_s16le"}, output, []string{"pipe:1"},
	)...).Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return nil, fmt.Errorf("ffmpeg: %w: %.300q", err, strings.TrimSpace(string(exit.Stderr)))
	}
	return decoded, err
}

func temporaryCopy(r Recording) (path string, err error) {
	file, err := os.CreateTemp("", "tokentape-clip-")
	if err != nil {
		return "", err
	}
	_, err = io.Copy(file, io.NewSectionReader(r, 0, r.Size()))
	if err = errors.Join(err, file.Close()); err != nil {
		os.Remove(file.Name())
		return "", err
	}
	return file.Name(), nil
}
