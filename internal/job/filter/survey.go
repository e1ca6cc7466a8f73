package filter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/store/segment"
)

// A Tally describes some exchanges, so that a person can tell whether they are the right ones.
type Tally struct {
	Exchanges   int
	First, Last time.Time
	// Labels counts the exchanges by "name=value", for the first maxLabels of those.
	Labels map[string]int
}

// maxLabels bounds a Tally, since clients choose the values.
const maxLabels = 1000

// count takes exchanges in any order.
func (t *Tally) count(x *capture.Exchange) {
	if t.Exchanges == 0 {
		t.First, t.Labels = x.Start, map[string]int{}
	}
	if t.Exchanges++; x.Start.Before(t.First) {
		t.First = x.Start
	}
	if x.Start.After(t.Last) {
		t.Last = x.Start
	}
	for _, l := range x.Labels {
		if label := l.Name + "=" + l.Value; len(t.Labels) < maxLabels || t.Labels[label] > 0 {
			t.Labels[label]++
		}
	}
}

// A Survey says what a filter would do to a capture.
type Survey struct {
	// Goes and Stays count a segment that is there twice once.
	Goes, Stays Tally
	// Shaped counts those of Stays that lose their content.
	Shaped int
	// HasShapes says that some labels and ids are keyed hashes.
	HasShapes bool

	// runs has each run's files by segment number, and of two copies the fuller first.
	runs map[string][]*file
	// unreadable says what is wrong with each file that is in no run.
	unreadable []string
	// leftovers are the paths for which segment.Leftover holds.
	leftovers []string
}

// A file is one segment as it was surveyed.
type file struct {
	path        string
	number      int
	run         capture.Run
	goes, stays int
	firstToGo   time.Time
	// namesake is the id of an exchange that goes, and after which a session of the selection is named.
	namesake string
	// removedBefore counts what earlier filters took.
	removedBefore int64
	// duplicate marks a second copy of a segment.
	duplicate            bool
	live, finished, link bool
	damage               []capture.Damage
}

// survey reads the records of every segment file, copies included, which a
// capture.Reader would pass over.
func (f *filter) survey(ctx context.Context, paths []string) (*Survey, error) {
	s := &Survey{runs: map[string][]*file{}}
	segments, leftovers, err := list(paths)
	if err != nil {
		return nil, err
	}
	s.leftovers = leftovers
	for _, path := range segments {
		found, err := f.surveyFile(ctx, path, s)
		switch {
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case errors.Is(err, fs.ErrNotExist): // retention was first
		case err != nil:
			// The last line has the file's name and the cause.
			lines := strings.Split(err.Error(), "\n")
			s.unreadable = append(s.unreadable, strings.TrimSpace(lines[len(lines)-1]))
		default:
			s.runs[found.run.ID] = append(s.runs[found.run.ID], found)
		}
	}
	var distinct []*file
	hasDuplicates := false
	for _, files := range s.sortedRuns() {
		slices.SortStableFunc(files, func(a, b *file) int {
			return cmp.Or(a.run.Began.Compare(b.run.Began), a.number-b.number, b.goes+b.stays-a.goes-a.stays)
		})
		for i, found := range files {
			s.HasShapes = s.HasShapes || isShapeOnly(found.run)
			found.duplicate = i > 0 && files[i-1].number == found.number && files[i-1].run.Began.Equal(found.run.Began)
			if found.duplicate {
				hasDuplicates = true
				continue
			}
			if distinct = append(distinct, found); f.shapes(found.run) {
				s.Shaped += found.stays
			}
		}
	}
	if hasDuplicates { // which were tallied too
		s.Goes, s.Stays = Tally{}, Tally{}
		for _, found := range distinct {
			if _, err := f.surveyFile(ctx, found.path, s); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
	}
	return s, nil
}

func (s *Survey) sortedRuns() (runs [][]*file) {
	for _, id := range slices.Sorted(maps.Keys(s.runs)) {
		runs = append(runs, s.runs[id])
	}
	return runs
}

// totals counts what stays of one run, and what it has lost and will lose.
func totals(files []*file) (stays int, removed int64) {
	for _, f := range files {
		stays, removed = stays+f.stays, removed+f.removed()
	}
	return stays, removed
}

func (f *file) removed() int64 { return f.removedBefore + int64(f.goes) }

// surveyFile also adds the exchanges to the tallies of sums.
func (f *filter) surveyFile(ctx context.Context, path string, sums *Survey) (*file, error) {
	s, path, err := openSegment(path)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	found := &file{path: path, number: s.Number, run: s.Runs()[0], removedBefore: s.Removed, live: s.Live, finished: s.Finished}
	found.run.Engine = nil
	if info, err := os.Lstat(path); err == nil {
		found.link = info.Mode()&fs.ModeSymlink != 0
	}
	for x, err := range s.ExchangesContext(ctx, capture.Query{}) {
		switch {
		case err != nil:
			return nil, err
		case f.keep(x):
			found.stays++
			sums.Stays.count(x)
		default:
			if found.goes++; found.goes == 1 {
				found.firstToGo = x.Start
			}
			if f.where.NamesSessionAfter(x) {
				found.namesake = x.ID()
			}
			sums.Goes.count(x)
		}
	}
	found.damage = s.Damage()
	return found, nil
}

// openSegment follows a segment that was sealed since it was listed, and returns its path.
func openSegment(path string) (*capture.Segment, string, error) {
	s, err := capture.OpenSegment(path)
	if _, gone := os.Lstat(path); err != nil && errors.Is(gone, fs.ErrNotExist) {
		if next, ok := segment.Successor(path); ok {
			return openSegment(next)
		}
		err = gone
	}
	return s, path, err
}

// list finds the segments and the leftovers. It looks twice, since a segment that is
// sealed during a listing can be missed under both of its names.
func list(paths []string) (segments, leftovers []string, err error) {
	for _, root := range slices.Repeat(paths, 2) {
		if info, err := os.Stat(root); err != nil || !info.IsDir() {
			segments = append(segments, root)
			continue
		}
		// The separator makes the walk follow root if it is a link.
		err := filepath.WalkDir(root+string(filepath.Separator), func(path string, e fs.DirEntry, err error) error {
			switch {
			case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission) && filepath.Base(path) == "lost+found":
			case err != nil:
				return err
			case e.IsDir():
			case segment.Named(e.Name()):
				segments = append(segments, path)
			case e.Type().IsRegular() && segment.Leftover(path):
				leftovers = append(leftovers, path)
			}
			return nil
		})
		if err != nil {
			return nil, nil, fmt.Errorf("listing the capture: %w", err)
		}
	}
	slices.Sort(segments)
	slices.Sort(leftovers)
	return slices.Compact(segments), slices.Compact(leftovers), nil
}
