package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/compare"
	"github.com/tokentape/tokentape/internal/analysis/measure"
	"github.com/tokentape/tokentape/internal/render/html"
	"github.com/tokentape/tokentape/internal/wire/upstream"
)

// htmlFlag is --html. Its methods write nothing unless it was given.
type htmlFlag string

func (h *htmlFlag) add(cmd *cobra.Command) {
	cmd.Flags().StringVar((*string)(h), "html", "", "also write a page with charts, which works offline, to `FILE`")
}

func (h htmlFlag) check() error {
	if h == toStdout {
		return usageErrorf("--html needs a file")
	}
	return checkOutput("--html", string(h))
}

func (h htmlFlag) write(page func(io.Writer) error) error {
	err := writeOutput(string(h), page)
	if err == nil && h != "" {
		notef("The page is in %s", h)
	}
	return err
}

// report writes the page of the summary of what q selects.
func (h htmlFlag) report(ctx context.Context, subject string, s *measure.Summary, r *capture.Reader, q capture.Query, showErrors bool) error {
	return h.write(func(w io.Writer) error {
		side, err := html.NewSide(s, readExchanges(ctx, r, q))
		if err != nil {
			return err
		}
		return html.Report(w, subject, side, showErrors)
	})
}

// runs writes the page of the summary of runs that were just added to dir.
func (h htmlFlag) runs(subject string, s *measure.Summary, dir string, showErrors bool) error {
	return h.write(func(w io.Writer) error {
		side, err := sideOfRuns(s, dir)
		if err != nil {
			return err
		}
		return html.Report(w, subject, side, showErrors)
	})
}

func sideOfRuns(s *measure.Summary, dir string) (html.Side, error) {
	r, err := capture.Open(dir)
	if err != nil {
		return html.Side{}, err
	}
	defer r.Close()
	var q capture.Query
	for _, run := range s.Runs {
		q.Runs = append(q.Runs, run.ID)
	}
	return html.NewSide(s, r.Exchanges(q))
}

func (h htmlFlag) comparison(c *compare.Comparison) error {
	return h.write(func(w io.Writer) error { return html.Comparison(w, c) })
}

// engineHost is all that a page, which gets passed around, says of a base URL. A
// gateway may have a token in the path.
func engineHost(baseURL string) string {
	u, err := upstream.ParseURL(baseURL)
	if err != nil {
		return ""
	}
	return u.Host
}

// sweep fills in the requests of the step whose summary the page has as Closely.
func (h htmlFlag) sweep(page html.Sweep, dir string) error {
	return h.write(func(w io.Writer) (err error) {
		if page.Closely, err = sideOfRuns(page.Closely.Summary, dir); err != nil {
			return err
		}
		return page.Write(w)
	})
}
