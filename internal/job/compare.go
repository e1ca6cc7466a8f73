package job

import (
	"context"
	"fmt"
	"iter"
	"os"
	"slices"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/compare"
)

// Compare compares two captures or result files, each local or in object storage.
// The captures stay open until report returns, since a page reads them again.
func Compare(ctx context.Context, base, new string, sessions Sessions, o compare.Options, report func(*compare.Comparison) error) error {
	sessions.Always = sessions.Always || slices.ContainsFunc(o.Limits, compare.Limit.OfSessions)
	var sources [2]compare.Source
	for i, location := range []string{base, new} {
		paths, cleanup, err := Localize(ctx, []string{location}, capture.Query{})
		if err != nil {
			return err
		}
		defer cleanup()
		if info, statErr := os.Stat(paths[0]); statErr == nil && !info.IsDir() && !capture.Is(paths[0]) {
			if sources[i], err = compare.FromFile(ctx, location, paths[0]); err != nil {
				return err
			}
			continue
		}
		r, err := capture.Open(paths...)
		if err != nil {
			return err
		}
		defer r.Close()
		c, err := (&Capture{Reader: r}).selectFrom(ctx, Selection{Sessions: sessions})
		if err != nil {
			return fmt.Errorf("%s: %w", location, err)
		}
		sources[i] = compare.FromCapture(location, r.Runs(), c.Read(ctx)).WithDamage(r.Damage).
			WithSessions(c.found(ctx, capture.Query{}), c.SessionWarnings).
			WithBodies(func(q capture.Query) iter.Seq2[*capture.Exchange, error] { return c.readAhead(ctx, q) })
	}
	defer LowerGCPercent()()
	c, err := compare.Compare(sources[0], sources[1], o)
	if err != nil {
		return err
	}
	return report(c)
}
