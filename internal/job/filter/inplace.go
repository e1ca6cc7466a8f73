package filter

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/job"
	"github.com/tokentape/tokentape/internal/store/s3"
	"github.com/tokentape/tokentape/internal/store/segment"
)

// A Plan is a filtering in place that has changed nothing yet.
type Plan struct {
	*Survey
	// Shipped says that segments were uploaded from the folder, and so have copies.
	Shipped bool

	filter *filter
	// dir is the capture or, if prefix is set, a copy of it.
	dir          string
	prefix       *s3.Prefix
	removeCopies func()
	steps        []step
}

// A step replaces one file.
type step struct {
	*file
	// whole says that the file's run goes altogether, so that nothing takes its place.
	whole bool
}

// NewPlan surveys a folder or an s3:// prefix. The caller must Close the Plan.
func NewPlan(ctx context.Context, location string, o Options) (*Plan, error) {
	// All of it is needed: what lies outside the window is what goes.
	paths, removeCopies, err := job.Localize(ctx, []string{location}, capture.Query{})
	if err != nil {
		return nil, err
	}
	p := &Plan{dir: paths[0], removeCopies: removeCopies}
	if err := p.prepare(ctx, location, o); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Plan) prepare(ctx context.Context, location string, o Options) (err error) {
	if info, err := os.Stat(p.dir); err == nil && !info.IsDir() {
		return fmt.Errorf("--in-place takes a folder or a prefix, and %s is one file", location)
	}
	if s3.Is(location) {
		if p.prefix, err = s3.Open(location); err != nil {
			return err
		}
		// Keys that may not list versions are to fail before anything is changed.
		if _, err := p.prefix.Hidden(ctx); err != nil {
			return err
		}
	}
	if p.filter, err = newFilter(ctx, []string{p.dir}, o); err != nil {
		return err
	}
	// Once a client's id such as 42 is gone, a second run would take it for the ending of another.
	if ending, id := p.filter.where.Ending(); id != "" {
		return fmt.Errorf("no exchange has the id %q, so nothing was changed. %s ends in it, but --in-place takes only whole ids", ending, id)
	}
	if p.Survey, err = p.filter.survey(ctx, []string{p.dir}); err != nil {
		return err
	}
	if p.Stays.Exchanges == 0 && p.Goes.Exchanges > 0 {
		return noMatch(p.Survey, "nothing would stay and nothing was changed. To be rid of a whole capture, delete it")
	}
	folders := map[string]bool{}
	for _, files := range p.sortedRuns() {
		p.planRun(files)
		for _, f := range files {
			folders[filepath.Dir(f.path)] = true
		}
	}
	for dir := range folders {
		p.Shipped = p.Shipped || s3.Ships(dir)
	}
	// The same command must finish what a kill has cut short. So the files that hold
	// the earliest exchanges go last, since a session is named after its first, and
	// those with only stray bytes first, while there is still a reason to look at them.
	slices.SortStableFunc(p.steps, func(a, b step) int {
		if order := min(a.goes, 1) - min(b.goes, 1); order != 0 {
			return order
		}
		return b.firstToGo.Compare(a.firstToGo)
	})
	return p.checkSessionsEnd()
}

// checkSessionsEnd refuses to take the first exchange of a session that is named after it
// while others must stay for now. They would get a new name, and a second run would miss them.
func (p *Plan) checkSessionsEnd() error {
	i := slices.IndexFunc(p.steps, func(s step) bool { return s.namesake != "" })
	if i < 0 {
		return nil
	}
	for _, f := range slices.Concat(p.sortedRuns()...) {
		if f.untouchable() && f.goes > 0 {
			return fmt.Errorf("nothing was changed: the session %s is known only by its first exchange, so all of it must go at once. %s", p.steps[i].namesake, p.remainder(f))
		}
	}
	return nil
}

func (p *Plan) planRun(files []*file) {
	stays, removed := totals(files)
	last := files[len(files)-1].run
	// Its records go too, unless later segments or other shards will look for them.
	whole := stays == 0 && removed > 0 && !last.Continues && last.Shard == nil && !slices.ContainsFunc(files, (*file).untouchable)
	for _, f := range files {
		strayBytes := !f.finished && p.Goes.Exchanges > 0
		if !f.untouchable() && (whole || strayBytes || p.affected(f) > 0 || p.filter.shapes(f.run)) {
			p.steps = append(p.steps, step{f, whole})
		}
	}
}

func (f *file) untouchable() bool { return f.live || f.link || len(f.damage) > 0 }

// affected counts the file's exchanges that are to go, or to lose their content.
func (p *Plan) affected(f *file) int {
	if p.filter.shapes(f.run) {
		return f.goes + f.stays
	}
	return f.goes
}

// Files counts those that Apply will replace or delete.
func (p *Plan) Files() int { return len(p.steps) + len(p.leftovers) }

// Close removes the downloads.
func (p *Plan) Close() {
	if p.prefix != nil {
		p.prefix.Close()
	}
	p.removeCopies()
}

// An Applied says what Apply did.
type Applied struct {
	Removed, Shaped, Files int
	// Remains says, a sentence each, where something may be left that was to go.
	Remains []string
}

// Apply carries out the plan, and then surveys the capture again. Each segment is
// deleted only after its replacement is durable, so Apply may be cut short anywhere.
func (p *Plan) Apply(ctx context.Context) (*Applied, error) {
	done := new(Applied)
	for _, path := range p.leftovers {
		if err := p.delete(ctx, path); err != nil {
			return nil, err
		}
		done.Files++
	}
	damage := map[string][]capture.Damage{}
	for _, s := range p.steps {
		switch found, err := p.replace(ctx, s); {
		case len(found) > 0:
			damage[s.path] = found
		case err != nil:
			return nil, fmt.Errorf("%w. Nothing that should stay is lost; run the command again to finish", err)
		case s.duplicate:
			done.Files++
		default:
			done.Files, done.Removed = done.Files+1, done.Removed+s.goes
			done.Shaped += p.affected(s.file) - s.goes
		}
	}
	var err error
	if done.Remains, err = p.remains(ctx, damage); err != nil {
		return nil, fmt.Errorf("checking what remains: %w", err)
	}
	return done, nil
}

// replace also returns the damage that it met in the bodies.
func (p *Plan) replace(ctx context.Context, s step) ([]capture.Damage, error) {
	if s.whole {
		return nil, p.delete(ctx, s.path)
	}
	source, old, err := openSegment(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // retention was first
	} else if err != nil {
		return nil, err
	}
	defer source.Close()
	_, removed := totals(p.runs[s.run.ID])
	path, _, err := p.filter.rewrite(ctx, source, filepath.Dir(old), capture.RewriteOptions{Filtered: removed > 0})
	if err != nil || path == old {
		return source.Damage(), err
	}
	if p.prefix != nil {
		err = p.prefix.Put(ctx, p.object(path), path)
	} else {
		err = s3.InheritMarkers(path, old)
	}
	if err != nil {
		return nil, err
	}
	return nil, p.delete(ctx, old)
}

func (p *Plan) delete(ctx context.Context, path string) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if p.prefix != nil {
		if err := p.prefix.Erase(ctx, p.object(path)); err != nil {
			return err
		}
	}
	if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return segment.SyncFolder(filepath.Dir(path))
}

// object returns the name, below the prefix, of a downloaded file.
func (p *Plan) object(path string) string {
	return filepath.ToSlash(strings.TrimPrefix(path, p.dir+string(filepath.Separator)))
}

// remains looks at the capture as it is now: writers, shippers and other filters may
// have added to it meanwhile.
func (p *Plan) remains(ctx context.Context, damage map[string][]capture.Damage) (remains []string, err error) {
	if p.prefix != nil {
		hidden, err := p.prefix.Hidden(ctx)
		if err != nil {
			return nil, err
		}
		if len(hidden) > 0 {
			remains = append(remains, fmt.Sprintf("The bucket keeps old versions of %s, such as %s, which filter does not read. Expire noncurrent versions with a lifecycle rule.",
				english.Plural(len(hidden), "deleted segment", ""), hidden[0]))
		}
		if err := p.prefix.Update(ctx, p.dir); err != nil {
			return nil, err
		}
	}
	now, err := p.filter.survey(ctx, []string{p.dir})
	if err != nil {
		return nil, err
	}
	for _, cause := range now.unreadable {
		remains = append(remains, "Unreadable, and left as it is: "+cause+". Delete it if it must not stay.")
	}
	for _, files := range now.sortedRuns() {
		for _, f := range files {
			f.damage = append(f.damage, damage[f.path]...)
			if sentence := p.remainder(f); sentence != "" {
				remains = append(remains, sentence)
			}
		}
	}
	for i := 0; p.prefix != nil && i < len(remains); i++ {
		remains[i] = strings.ReplaceAll(remains[i], p.dir+string(filepath.Separator), p.prefix.String()+"/")
	}
	return remains, nil
}

func (p *Plan) remainder(f *file) string {
	holds := "still holds " + english.Plural(p.affected(f), "exchange", "") + " to remove"
	if p.filter.shaper != nil {
		holds = "still holds the content of " + english.Plural(p.affected(f), "exchange", "")
	}
	switch {
	case len(f.damage) > 0:
		return fmt.Sprintf("Damaged, and left as it is: %s. Its readable part %s. Save the rest by filtering this file with --out, and put the result in its place.", f.damage[0], holds)
	case p.affected(f) == 0:
		return ""
	case f.live:
		return fmt.Sprintf("The live segment %s %s. Run this again once it is sealed: within an hour, or when its writer stops.", f.path, holds)
	case f.link:
		return fmt.Sprintf("%s is a link to a file that %s. Filter that file's folder.", f.path, holds)
	default:
		return fmt.Sprintf("%s came meanwhile, and %s. Run this again.", f.path, holds)
	}
}
