package capture

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/tokentape/tokentape/internal/store/segment"
)

// A Segment reads one file of a capture, and can write it anew with exchanges
// removed or changed.
type Segment struct {
	*Reader
	// Number counts the run's segments from 1.
	Number int
	// Live says that its writer is still at work.
	Live bool
	// Finished says that its writer or Rewrite completed it. Otherwise it may hold
	// bytes of a commit that failed, which belong to none of its exchanges.
	Finished bool
	// Removed counts the exchanges that it has lost to Rewrite, and that its run's later
	// segments still count.
	Removed int64

	info    fs.FileInfo
	records []runRecord
}

// OpenSegment opens one file. The caller must Close the Segment.
func OpenSegment(path string) (_ *Segment, err error) {
	// Asked first: a segment that is not locked now will never grow again.
	s := &Segment{Live: strings.HasSuffix(path, segment.LiveSuffix) && segment.Locked(path)}
	if s.info, err = os.Stat(path); err != nil {
		return nil, err
	}
	if s.info.IsDir() {
		return nil, fmt.Errorf("%s is a folder, not a segment", path)
	}
	if s.Reader, err = Open(path); err != nil {
		return nil, err
	}
	if err := s.readRecords(); err != nil {
		_ = s.Close()
		return nil, fmt.Errorf("reading %s: %w", path, err)
	}
	last := s.records[len(s.records)-1]
	s.Number, s.Finished = last.Segment, last.Continues || !last.Ended.IsZero() || last.Removed != nil
	s.Removed = last.removed()
	return s, nil
}

func (s *Segment) readRecords() error {
	f, err := s.sources[0].open()
	if err != nil {
		return err
	}
	defer s.sources[0].release(f)
	payloads, err := f.Runs()
	if err != nil {
		return err
	}
	s.records = make([]runRecord, len(payloads))
	for i, payload := range payloads {
		if err := json.Unmarshal(payload, &s.records[i]); err != nil {
			return err
		}
	}
	if len(payloads) == 0 || !validRunID.MatchString(s.records[0].ID) {
		return segment.ErrMalformed
	}
	return nil
}

// RewriteOptions are the options of Rewrite.
type RewriteOptions struct {
	// Keep says which exchanges stay, and nil keeps all. It may change them, but for
	// their Start.
	Keep func(*Exchange) bool
	// Settings, unless nil, take the place of the run's.
	Settings map[string]string
	// Filtered sets Run.Filtered even if Keep takes all, for a run that loses
	// exchanges in another segment.
	Filtered bool
	// Copy says that the segment is for a new capture, whose earlier segments of this
	// run have EarlierRemoved fewer exchanges. A copy takes what damage has spared;
	// without Copy, damage is an error.
	Copy           bool
	EarlierRemoved int64
}

// Rewrite writes a sealed segment of the same run and number into dir, and returns its
// path and how many exchanges it has. It is packed afresh from those, so it has no byte
// of the others. It appears only once it is on disk and has been read back. Rewrite
// deletes nothing: where both are in one folder, readers take the fuller. Fields that
// a later release stored are not copied.
func (s *Segment) Rewrite(ctx context.Context, dir string, o RewriteOptions) (path string, kept int, err error) {
	draft, err := segment.NewDraft(dir)
	if err != nil {
		return "", 0, err
	}
	defer draft.Remove()
	var last runRecord
	for _, last = range s.records {
		if o.Settings != nil {
			last.Settings = o.Settings
		}
		if o.Filtered {
			last.markFiltered()
		}
		if o.Copy {
			last.Earlier.Exchanges = max(last.Earlier.Exchanges-o.EarlierRemoved, 0)
			last.Continues, last.Removed = last.Continues || s.Live, nil
		}
		if err := addRecord(draft, last); err != nil {
			return "", 0, err
		}
	}
	kept, removed, err := s.copyExchanges(ctx, draft, o.Keep)
	if err != nil {
		return "", 0, err
	}
	if removed > 0 {
		last.markFiltered()
	}
	like := s.info
	last.Engine, last.Removed = nil, new(s.Removed+removed)
	if o.Copy {
		like, last.Removed = nil, new(int64)
	} else if damage := s.Damage(); len(damage) > 0 {
		return "", 0, fmt.Errorf("the segment is damaged: %s", damage[0])
	}
	if err := addRecord(draft, last); err != nil {
		return "", 0, err
	}
	if err := sealAndCheck(ctx, draft, kept); err != nil {
		return "", 0, err
	}
	// Retention goes by the name, so an emptied segment must not become the newest.
	var emptyAt time.Time
	if name, sealed := segment.ParseName(s.info.Name()); kept == 0 && sealed {
		emptyAt = name.Last
	}
	path, err = draft.Publish(segment.Stem(s.records[0].ID, s.Number), emptyAt, like)
	return path, kept, err
}

func addRecord(draft *segment.Draft, record runRecord) error {
	payload, err := json.Marshal(record)
	if err == nil {
		draft.AddRun(payload)
	}
	return err
}

// copyExchanges leaves the last batch uncommitted.
func (s *Segment) copyExchanges(ctx context.Context, draft *segment.Draft, keep func(*Exchange) bool) (kept int, removed int64, err error) {
	const batchSize = 4 << 20
	var (
		batcher batcher
		batch   []*Exchange
		size    int64
	)
	for x, err := range s.ExchangesContext(ctx, Query{RequestBodies: true, ReplyBodies: true}) {
		if err != nil {
			return 0, 0, err
		}
		if keep != nil && !keep(x) {
			removed++
			continue
		}
		kept, batch, size = kept+1, append(batch, x), size+footprint(x)
		if size >= batchSize {
			batcher.add(draft.Appender, batch)
			if err := draft.Commit(); err != nil {
				return 0, 0, err
			}
			batch, size = nil, 0
		}
	}
	batcher.add(draft.Appender, batch)
	return kept, removed, nil
}

// sealAndCheck seals the draft, and checks that all its exchanges and bodies can be read.
func sealAndCheck(ctx context.Context, draft *segment.Draft, want int) error {
	if err := draft.Commit(); err != nil {
		return err
	}
	path, err := draft.Seal()
	if err != nil {
		return err
	}
	r, err := Open(path)
	if err != nil {
		return err
	}
	defer r.Close()
	_, got, err := r.Verify(ctx)
	if got != want || len(r.Damage()) > 0 {
		return cmp.Or(err, fmt.Errorf("the new segment does not read back as it was written: it has %d of %s; damage: %v", got, exchangeCount(want), r.Damage()))
	}
	return err
}
