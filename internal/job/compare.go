package job

import (
	"context"
	"os"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/compare"
	"github.com/tokentape/tokentape/internal/analysis/measure"
)

// Compare compares two captures or result files, each local or in object storage.
// The captures stay open until report returns, since a page reads them again.
func Compare(ctx context.Context, base, new string, o compare.Options, report func(*compare.Comparison) error) error {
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
		sources[i] = compare.FromCapture(location, r.Runs(), measure.Ahead(ctx, r.Exchanges(capture.Query{}))).WithDamage(r.Damage)
	}
	defer LowerGCPercent()()
	c, err := compare.Compare(sources[0], sources[1], o)
	if err != nil {
		return err
	}
	return report(c)
}
