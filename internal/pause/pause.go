// Package pause sleeps until a context ends.
package pause

import (
	"context"
	"time"
)

// For reports whether d passed before ctx ended.
func For(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}

// Until is For up to a time.
func Until(ctx context.Context, t time.Time) bool { return For(ctx, time.Until(t)) }
