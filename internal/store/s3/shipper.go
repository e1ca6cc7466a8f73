package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/tokentape/tokentape/internal/store/segment"
)

// SealEvery is how often a writer seals by default, so that the store is about a
// minute behind at most.
const SealEvery = 55 * time.Second

const firstRetry, lastRetry = time.Second, 30 * time.Second

// A Shipper uploads the sealed segments of a folder, whoever wrote them. It
// leaves them there for retention to delete, and marks each upload with an empty
// file in a hidden folder, so that a restart ships only what is left over.
type Shipper struct {
	to           *Prefix
	dir, markers string
	log          zerolog.Logger

	// unmarked holds the names of the uploads that a full disk kept from being marked.
	unmarked sync.Map

	wake, closing chan struct{}
	cancel        context.CancelFunc
	done          chan error
}

// Ship starts shipping dir, which need not exist yet. The caller must Close the
// Shipper, which closes to.
func Ship(dir string, to *Prefix, log zerolog.Logger) *Shipper {
	// What went to one place has not gone to another.
	place := segment.Checksum([]byte(to.String()))
	ctx, cancel := context.WithCancel(context.Background())
	s := &Shipper{
		to: to, dir: dir, markers: filepath.Join(dir, fmt.Sprintf("%s%08x", markersPrefix, place)), log: log,
		wake: make(chan struct{}, 1), closing: make(chan struct{}), cancel: cancel, done: make(chan error, 1),
	}
	go func() { s.done <- s.work(ctx) }()
	return s
}

// Sealed tells the Shipper of a new segment.
func (s *Shipper) Sealed() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// Shipped reports whether the segment of this name is in the store.
func (s *Shipper) Shipped(name string) bool {
	if _, err := os.Stat(s.marker(name)); err == nil {
		return true
	}
	_, shipped := s.unmarked.Load(name)
	return shipped
}

// markersPrefix begins the name of a folder of markers.
const markersPrefix = ".shipped-"

// Ships reports whether segments were uploaded from dir.
func Ships(dir string) bool { return len(markerFolders(dir)) > 0 }

func markerFolders(dir string) (folders []string) {
	entries, _ := os.ReadDir(dir) // what cannot be listed has none
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), markersPrefix) {
			folders = append(folders, filepath.Join(dir, e.Name()))
		}
	}
	return folders
}

// InheritMarkers marks the segment at path as shipped wherever the one that it replaces
// was. Uploaded again, it could bring back what was since removed from the store.
func InheritMarkers(path, replaced string) (err error) {
	for _, folder := range markerFolders(filepath.Dir(path)) {
		if _, unmarked := os.Stat(filepath.Join(folder, filepath.Base(replaced)+markerSuffix)); unmarked == nil {
			err = errors.Join(err, os.WriteFile(filepath.Join(folder, filepath.Base(path)+markerSuffix), nil, 0o600))
		}
	}
	return err
}

// markerSuffix keeps readers from taking a marker for a segment.
const markerSuffix = ".done"

func (s *Shipper) marker(name string) string { return filepath.Join(s.markers, name+markerSuffix) }

// Close tries once more to ship what is left, for as long as ctx allows.
func (s *Shipper) Close(ctx context.Context) error {
	defer s.to.Close()
	defer s.cancel()
	defer context.AfterFunc(ctx, s.cancel)()
	close(s.closing)
	var err error
	select {
	case err = <-s.done:
	case <-ctx.Done():
		// An upload heeds ctx at once, but a read of a stalled disk does not.
		select {
		case err = <-s.done:
		case <-time.After(time.Second):
			err = errors.New("the disk does not answer")
		}
	}
	if err != nil {
		return fmt.Errorf("segments stay in %s, and ship after a restart there: %w", s.dir, err)
	}
	return nil
}

func (s *Shipper) work(ctx context.Context) error {
	var delay time.Duration
	for {
		err := s.shipAll(ctx)
		wake, retry := s.wake, (<-chan time.Time)(nil)
		switch {
		case err != nil:
			if delay == 0 {
				s.log.Error().Err(err).Msg("cannot ship: segments stay in the folder while it is tried again")
			}
			delay = min(max(2*delay, firstRetry), lastRetry)
			wake, retry = nil, time.After(delay)
		case delay > 0:
			s.log.Info().Stringer("to", s.to).Msg("shipping has resumed")
			delay = 0
		}
		select {
		case <-wake:
		case <-retry:
		case <-s.closing:
			return s.shipAll(ctx)
		}
	}
}

// shipAll begins with the oldest segments, which retention would take first.
func (s *Shipper) shipAll(ctx context.Context) error {
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var waiting []segment.Name
	for _, e := range entries {
		if name, ok := segment.ParseName(e.Name()); ok && e.Type().IsRegular() && !s.Shipped(e.Name()) {
			waiting = append(waiting, name)
		}
	}
	s.forgetDeleted()
	slices.SortStableFunc(waiting, func(a, b segment.Name) int { return a.Last.Compare(b.Last) })
	var unreadable error
	for _, name := range waiting {
		switch err := s.ship(ctx, name.String()); {
		case errors.Is(err, fs.ErrNotExist): // retention was first, and counts it
		case errors.As(err, new(*fs.PathError)):
			unreadable = err // one bad file must not hold up the others
		case err != nil:
			return err
		}
	}
	return unreadable
}

func (s *Shipper) ship(ctx context.Context, name string) error {
	if err := s.to.upload(ctx, filepath.Join(s.dir, name)); err != nil {
		return err
	}
	_ = os.Mkdir(s.markers, 0o700) // it is there already, or the next call fails too
	if os.WriteFile(s.marker(name), nil, 0o600) != nil {
		s.unmarked.Store(name, nil)
	}
	s.log.Info().Str("segment", name).Stringer("to", s.to).Msg("shipped a segment")
	return nil
}

// forgetDeleted drops the markers of segments that are gone.
func (s *Shipper) forgetDeleted() {
	gone := func(name string) bool {
		_, err := os.Lstat(filepath.Join(s.dir, name))
		return errors.Is(err, fs.ErrNotExist)
	}
	markers, _ := os.ReadDir(s.markers) // there is none before the first upload
	for _, marker := range markers {
		if name := strings.TrimSuffix(marker.Name(), markerSuffix); gone(name) {
			_ = os.Remove(s.marker(name)) // a stale marker does no harm
		}
	}
	for name := range s.unmarked.Range {
		if gone(name.(string)) {
			s.unmarked.Delete(name)
		}
	}
}
