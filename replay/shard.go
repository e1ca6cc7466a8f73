package replay

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/internal/pause"
)

// A Shard is one of several processes that send a trace together. They must
// have the same trace and Options, and synchronised clocks.
type Shard struct {
	// Index counts from 0 to Count − 1.
	Index, Count int
	// RunID is the name under which the shards find each other. It can be used once.
	RunID string
	// Meeting is where they do. Nil is the folder Options.Out.
	Meeting Meeting
	// Timeout is how long a shard waits for the others. Zero is five minutes.
	Timeout time.Duration
}

const (
	defaultShardTimeout = 5 * time.Minute
	// startMargin lets every shard read the decision, build its first
	// requests and open their connections.
	startMargin = 3 * time.Second
	// A shard that is later than maxStartDelay would send its overdue requests in one
	// burst, which the trace never held.
	maxStartDelay    = 5 * time.Second
	meetingPollEvery = 200 * time.Millisecond
)

var runIDPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

func (s *Shard) check(maxConcurrency int) error {
	switch {
	case s.Index < 0 || s.Index >= s.Count:
		return fmt.Errorf("there is no shard %d of %d: shards count from 0", s.Index, s.Count)
	case !runIDPattern.MatchString(s.RunID):
		return fmt.Errorf("--run-id must be up to 100 letters, digits, dots, dashes and underscores, not %q", s.RunID)
	case maxConcurrency > 0 && maxConcurrency < s.Count:
		return fmt.Errorf("--max-concurrency is the total over all shards, so %d leaves some of the %d shards none", maxConcurrency, s.Count)
	}
	return nil
}

// share returns this shard's part of a total.
func (s *Shard) share(total int) int { return (total + s.Count - 1 - s.Index) / s.Count }

// A decision starts or cancels one run for all shards. Only one can be written: shard 0's
// start, or the reason of whichever shard gave up first.
type decision struct {
	Start  time.Time `json:"start,omitzero"`
	Salt   string    `json:"salt,omitempty"`
	GaveUp string    `json:"gave_up,omitempty"`
}

// A rendezvous is one shard's side of the barrier before one run. It goes through notes
// that can each be created once: here-I.json has a shard's trace and settings,
// decision.json starts all shards or none, and started-I.json claims a share.
type rendezvous struct {
	Shard
	// number counts the runs from 1.
	number int
	// plan is what the shards must agree on, by flag name.
	plan map[string]string
	// prepare runs on shard 0 once all have arrived.
	prepare func() error
}

func (r *rendezvous) note(name string) string {
	return fmt.Sprintf("shards/%s/run-%d/%s", r.RunID, r.number, name)
}

// meet returns the agreed start once this shard has claimed its share, which only one process can.
func (r *rendezvous) meet(ctx context.Context) (decision, error) {
	// A shard that was restarted while it waited has sent nothing, and may go on.
	if err := r.write(ctx, fmt.Sprintf("here-%d.json", r.Index), r.plan); err != nil && !errors.Is(err, fs.ErrExist) {
		return decision{}, err
	}
	d, err := r.awaitDecision(ctx)
	if err != nil {
		return d, err
	}
	if d.GaveUp != "" {
		return d, fmt.Errorf("the shards of %s gave up and sent nothing: %s. Start them all again with a new --run-id", r.RunID, d.GaveUp)
	}
	err = r.write(ctx, fmt.Sprintf("started-%d.json", r.Index), time.Now())
	if errors.Is(err, fs.ErrExist) {
		return d, fmt.Errorf("shard %d of %s has already started, and will not send its share again; use a new --run-id for a new run", r.Index, r.RunID)
	}
	if late := time.Since(d.Start); err == nil && late > maxStartDelay {
		err = fmt.Errorf("shard %d of %s is %s too late for the agreed start, and sent nothing; check that the machines' clocks agree", r.Index, r.RunID, late.Round(time.Second))
	}
	return d, err
}

func (r *rendezvous) awaitDecision(ctx context.Context) (decision, error) {
	for deadline := time.Now().Add(r.Timeout); ; {
		decided, err := readNotes[decision](ctx, r, "decision")
		if d, ok := decided[".json"]; ok || err != nil {
			return d, err
		}
		if overdue := !time.Now().Before(deadline); r.Index == 0 || overdue {
			d, err := r.decide(ctx, overdue)
			if err == nil && d != (decision{}) {
				if err = r.write(ctx, "decision.json", d); err == nil {
					return d, nil
				}
			}
			if err != nil && !errors.Is(err, fs.ErrExist) {
				return d, err
			}
			if time.Since(deadline) > time.Minute {
				return d, fmt.Errorf("%s cannot be read; use a new --run-id", r.note("decision.json"))
			}
		}
		if !pause.For(ctx, meetingPollEvery) {
			return decision{}, ctx.Err()
		}
	}
}

// decide returns the zero decision while it is still waiting for a shard.
func (r *rendezvous) decide(ctx context.Context, overdue bool) (decision, error) {
	plans, err := readNotes[map[string]string](ctx, r, "here-")
	if err != nil {
		return decision{}, err
	}
	var missing []string
	for i := range r.Count {
		plan, arrived := plans[fmt.Sprintf("%d.json", i)]
		if !arrived {
			missing = append(missing, strconv.Itoa(i))
		} else if name := firstDifference(r.plan, plan); name != "" {
			return decision{GaveUp: fmt.Sprintf("they differ in %s (shard %d has %q, shard %d has %q)", name, r.Index, r.plan[name], i, plan[name])}, nil
		}
	}
	switch {
	case len(missing) == 0 && r.Index == 0:
		if err := r.prepare(); err != nil {
			return decision{GaveUp: err.Error()}, nil
		}
		return decision{Start: time.Now().Add(startMargin).Round(0), Salt: newSalt()}, nil
	case !overdue:
		return decision{}, nil
	case len(missing) == 0:
		return decision{GaveUp: fmt.Sprintf("shard 0 came but set no start within %s", r.Timeout)}, nil
	case len(missing) > 20:
		missing = append(missing[:20], fmt.Sprintf("and %d more", len(missing)-20))
	}
	return decision{GaveUp: fmt.Sprintf("%s %s of %d did not come within %s (all need the same --out and --run-id)",
		english.PluralWord(len(missing), "shard", ""), strings.Join(missing, ", "), r.Count, r.Timeout)}, nil
}

func firstDifference(a, b map[string]string) string {
	both := maps.Clone(a)
	maps.Copy(both, b)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		if a[name] != b[name] {
			return name
		}
	}
	return ""
}

func (r *rendezvous) write(ctx context.Context, name string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		err = r.Meeting.Create(ctx, r.note(name), data)
	}
	if err != nil {
		return fmt.Errorf("meeting the other shards: %w", err)
	}
	return nil
}

// readNotes returns the fully written notes that begin with prefix, by the rest of their names.
func readNotes[T any](ctx context.Context, r *rendezvous, prefix string) (map[string]T, error) {
	raw, err := r.Meeting.Read(ctx, r.note(prefix))
	if err != nil {
		return nil, fmt.Errorf("meeting the other shards: %w", err)
	}
	notes := map[string]T{}
	for name, data := range raw {
		var note T
		if json.Unmarshal(data, &note) == nil {
			notes[strings.TrimPrefix(name, r.note(prefix))] = note
		}
	}
	return notes, nil
}

// A Meeting is a place that every shard can read and write, where they leave
// each other small notes. Names are paths with forward slashes.
type Meeting interface {
	// Create writes a note, or fails with fs.ErrExist if there is one by that name.
	Create(ctx context.Context, name string, data []byte) error
	// Read returns the notes of one folder whose names begin with prefix, by name.
	Read(ctx context.Context, prefix string) (map[string][]byte, error)
}

// A folderMeeting is a folder on a local or shared disk. A reader may see a
// note before its bytes, so it must look again at one that does not parse.
type folderMeeting string

func (m folderMeeting) path(name string) string {
	return filepath.Join(string(m), filepath.FromSlash(name))
}

func (m folderMeeting) Create(_ context.Context, name string, data []byte) error {
	if err := os.MkdirAll(m.path(path.Dir(name)), 0o700); err != nil {
		return err
	}
	f, err := os.OpenFile(m.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}

func (m folderMeeting) Read(_ context.Context, prefix string) (map[string][]byte, error) {
	// Listing the folder makes NFS look afresh, where it would remember for up to
	// a minute that one name was absent.
	dir := path.Dir(prefix)
	entries, err := os.ReadDir(m.path(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	notes := map[string][]byte{}
	for _, entry := range entries {
		if name := path.Join(dir, entry.Name()); strings.HasPrefix(name, prefix) {
			if notes[name], err = os.ReadFile(m.path(name)); err != nil {
				return nil, err
			}
		}
	}
	return notes, nil
}
