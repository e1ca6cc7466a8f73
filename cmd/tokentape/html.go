package main

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/tokentape/tokentape/internal/analysis/compare"
	"github.com/tokentape/tokentape/internal/job"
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

func (h htmlFlag) report(subject string, result *job.Result, showErrors bool) error {
	return h.write(func(w io.Writer) error {
		side, err := html.NewSide(result.Summary, result.Exchanges)
		if err != nil {
			return err
		}
		return html.Report(w, subject, side, showErrors)
	})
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
