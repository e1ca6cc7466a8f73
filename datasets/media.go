package datasets

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // the formats that image.DecodeConfig is to know
	_ "image/jpeg"
	_ "image/png"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/tiff"
	_ "golang.org/x/image/webp"

	"github.com/tokentape/tokentape/internal/api/audio"
	"github.com/tokentape/tokentape/internal/skip"
)

const maxMediaBytes = 1 << 30

// medium is images or audio.
type medium struct {
	name string
	// inspect checks that bytes are of the medium, reading no more than it must.
	inspect func(*io.SectionReader) (encoding, error)
}

type encoding struct {
	extension, mime string
	duration        time.Duration
}

var (
	imageMedium = &medium{"image", inspectImage}
	audioMedium = &medium{"audio", inspectAudio}
)

func inspectImage(r *io.SectionReader) (encoding, error) {
	_, format, err := image.DecodeConfig(r)
	if err != nil {
		return encoding{}, skip.For("not an image")
	}
	return encoding{extension: format, mime: "image/" + format}, nil
}

func inspectAudio(r *io.SectionReader) (encoding, error) {
	head := make([]byte, min(audio.SniffLen, r.Size()))
	if _, err := io.ReadFull(r, head); err != nil {
		return encoding{}, err
	}
	if !audio.Sniff(head) {
		return encoding{}, skip.For("not audio of a known format")
	}
	data := append(make([]byte, 0, r.Size()), head...)[:r.Size()]
	if _, err := io.ReadFull(r, data[len(head):]); err != nil {
		return encoding{}, err
	}
	info, err := audio.Probe(data)
	switch {
	case err != nil:
		return encoding{}, &skip.Error{Reason: "damaged audio", Detail: err.Error()}
	case info.Duration == 0:
		return encoding{}, skip.For("empty audio")
	}
	return encoding{info.Format, info.MIME, info.Duration}, nil
}

// asset is a Media that has passed inspection.
type asset struct {
	Media
	duration time.Duration
}

func (m *medium) newAsset(name string, r *io.SectionReader, load func() ([]byte, error)) (*asset, error) {
	e, err := m.inspect(r)
	if err != nil {
		return nil, err
	}
	// Some engines choose their decoder by the name of the upload.
	name = path.Base(strings.ReplaceAll(name, `\`, "/"))
	if name = strings.TrimSuffix(name, path.Ext(name)); name == "" || name == "/" {
		name = m.name
	}
	return &asset{Media{Name: name + "." + e.extension, MIME: e.mime, Size: r.Size(), load: load}, e.duration}, nil
}

func (m *medium) embedded(name string, data []byte) (*asset, error) {
	r := io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
	return m.newAsset(name, r, func() ([]byte, error) { return data, nil })
}

func (m *medium) inFile(path string) (*asset, error) {
	c, err := openLocal(path)
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return nil, skip.For(m.name + " file not found")
	case errors.Is(err, errIrregular):
		return nil, skip.For(m.name + " is not a regular file")
	case err != nil:
		return nil, err
	}
	defer c.Close()
	size := c.Size()
	if size > maxMediaBytes {
		return nil, skip.For(m.name + " file larger than 1 GiB")
	}
	a, err := m.newAsset(path, io.NewSectionReader(c, 0, size), func() ([]byte, error) { return reread(path, size) })
	if err == nil {
		a.path = path
	}
	return a, err
}

// reopen opens a file that had a size when it was inspected.
func reopen(path string, size int64) (content, error) {
	c, err := openLocal(path)
	if err == nil && c.Size() != size {
		c.Close()
		return nil, fmt.Errorf("%s has changed since its dataset was read", path)
	}
	return c, err
}

func reread(path string, size int64) ([]byte, error) {
	c, err := reopen(path, size)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	data := make([]byte, size)
	if _, err := c.ReadAt(data, 0); err != nil {
		return nil, err
	}
	return data, nil
}

// cachedAsset inspects a file once, however many rows and passes name it.
func (d *Dataset) cachedAsset(m *medium, path string) (*asset, error) {
	type key struct {
		*medium
		path string
	}
	known, ok := d.assets.Load(key{m, path})
	if !ok {
		a, err := m.inFile(path)
		if err != nil {
			return nil, err
		}
		known, _ = d.assets.LoadOrStore(key{m, path}, a)
	}
	return known.(*asset), nil
}

// asset resolves a field that holds media: a path, a URL, or an object with
// bytes and a path as Hugging Face writes it.
func (dec *rowDecoder) asset(m *medium, r *row, v value) (*asset, error) {
	name := v.get("path", "url").label()
	if data := embeddedBytes(v); data != "" {
		return m.embedded(name, []byte(data))
	}
	name = cmp.Or(name, v.label())
	switch {
	case name == "":
		return nil, skip.For("no " + m.name)
	case strings.HasPrefix(name, "data:"):
		_, encoded, _ := strings.Cut(name, ";base64,")
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			return nil, fmt.Errorf("the %s's data URL is not base64: %w", m.name, err)
		}
		return m.embedded("", data)
	case strings.HasPrefix(name, "http://") || strings.HasPrefix(name, "https://"):
		if m == audioMedium {
			return nil, skip.For("audio given as a URL")
		}
		return &asset{Media: Media{URL: name}}, nil
	}
	local, err := r.file.sibling(filepath.FromSlash(strings.TrimPrefix(name, "file://")))
	var a *asset
	switch {
	case err == nil:
		a, err = dec.cachedAsset(m, local)
	case errors.Is(err, fs.ErrNotExist):
		err = skip.For(m.name + " file not found")
	}
	if s, ok := errors.AsType[*skip.Error](err); ok {
		s.Detail = strings.TrimSpace(fmt.Sprintf("%.200q %s", name, s.Detail))
	}
	return a, err
}

// embeddedBytes returns the content of a media column of Parquet: an object's
// bytes, or a bare binary value, which unlike any path holds a zero byte.
func embeddedBytes(v value) string {
	if data, _ := v.get("bytes").text(); data != "" {
		return data
	}
	if data, _ := v.text(); strings.IndexByte(data, 0) >= 0 {
		return data
	}
	return ""
}

// columnsOf returns the embedded media of one medium in all columns, whatever
// their names.
func columnsOf(m *medium, r *row) (found []value) {
	if _, isParquet := r.v.(map[string]any); !isParquet {
		return nil
	}
	for _, key := range r.keys() {
		for _, item := range r.get(key).items() {
			data := embeddedBytes(item)
			if data == "" {
				continue
			}
			if _, err := m.inspect(io.NewSectionReader(strings.NewReader(data), 0, int64(len(data)))); err == nil {
				found = append(found, item)
			}
		}
	}
	return found
}
