package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

// The exit statuses other than 0.
const (
	exitFailed    = 1 // could not do the job, no request succeeded, or found damage
	exitUsage     = 2
	exitWorse     = 3 // worse than a --fail-if limit
	exitUndecided = 4 // a --fail-if limit cannot be judged
)

// An exitError is an error with its exit status.
type exitError struct {
	status int
	error
}

func (e *exitError) Unwrap() error { return e.error }

func usageErrorf(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Errorf(format, args...)}
}

// withExitStatus gives exitFailed to each error of cmd's work that has no
// status of its own.
func withExitStatus(cmd *cobra.Command) *cobra.Command {
	work := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		err := work(cmd, args)
		if _, has := errors.AsType[*exitError](err); err == nil || has {
			return err
		}
		return &exitError{exitFailed, err}
	}
	return cmd
}
