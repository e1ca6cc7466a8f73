package steps

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/tokentape/tokentape/internal/strictjson"
)

const (
	fileVersion = 1
	maxFileSize = 1 << 20
	// maxCost is an hour in milliseconds, and maxFactor bounds the drift and the tokens
	// of a frame. They keep a mistyped file from overflowing a time.
	maxCost   = 3_600_000
	maxFactor = 100
)

// A File is a profile as `plan --save-profile` keeps it: with its check, since no
// prediction is printed without one.
type File struct {
	Profile Profile
	Check   Check
}

type storedFile struct {
	Version int           `json:"tokentape_profile"`
	Profile StoredProfile `json:"profile"`
	Check   Check         `json:"check"`
}

// A StoredProfile is a Profile with the keys that it has in JSON.
type StoredProfile struct {
	Model          string      `json:"model"`
	Upstream       string      `json:"upstream"`
	Costs          storedCosts `json:"costs_ms"`
	Slots          storedLimit `json:"slots"`
	BatchTokens    storedLimit `json:"batch_tokens"`
	CacheTokens    storedLimit `json:"cache_tokens"`
	TokensPerFrame float64     `json:"tokens_per_frame"`
	Slow           float64     `json:"slow"`
	Fast           float64     `json:"fast"`
	Seen           storedSeen  `json:"seen"`
}

type storedCosts struct {
	Step         float64 `json:"step"`
	Stream       float64 `json:"stream"`
	Context      float64 `json:"context_token"`
	Prompt       float64 `json:"prompt_token"`
	Depth        float64 `json:"prompt_depth"`
	Request      float64 `json:"request"`
	RequestToken float64 `json:"request_token"`
}

type storedLimit struct {
	Value  int    `json:"value"`
	Source string `json:"source"`
}

type storedSeen struct {
	Streams  int     `json:"streams"`
	Context  int     `json:"context_tokens"`
	Prompt   int     `json:"prompt_tokens"`
	Input    int     `json:"input_tokens"`
	Busy     float64 `json:"busy_share"`
	Requests int     `json:"requests"`
	Steps    int     `json:"steps"`
}

// Stored returns the profile as it is written in JSON.
func (p Profile) Stored() StoredProfile {
	return StoredProfile{
		Model: p.Model, Upstream: p.Upstream,
		Costs: storedCosts(p.Costs),
		Slots: storedLimit(p.Slots), BatchTokens: storedLimit(p.BatchTokens), CacheTokens: storedLimit(p.CacheTokens),
		TokensPerFrame: p.TokensPerFrame, Slow: p.Slow, Fast: p.Fast,
		Seen: storedSeen(p.Seen),
	}
}

func (p StoredProfile) profile() Profile {
	return Profile{
		Model: p.Model, Upstream: p.Upstream,
		Costs: Costs(p.Costs),
		Slots: Limit(p.Slots), BatchTokens: Limit(p.BatchTokens), CacheTokens: Limit(p.CacheTokens),
		TokensPerFrame: p.TokensPerFrame, Slow: p.Slow, Fast: p.Fast,
		Seen: Seen(p.Seen),
	}
}

// Write writes the file as indented JSON.
func (f File) Write(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(storedFile{fileVersion, f.Profile.Stored(), f.Check})
}

// ReadFile reads what Write wrote. It does not judge the check.
func ReadFile(path string) (File, error) {
	r, err := os.Open(path)
	if err != nil {
		return File{}, err
	}
	defer r.Close()
	data, err := io.ReadAll(io.LimitReader(r, maxFileSize))
	if err != nil {
		return File{}, err
	}
	f, err := parseFile(data)
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", path, err)
	}
	return f, nil
}

func parseFile(data []byte) (File, error) {
	var stored storedFile
	// The version is read first, as a later one may have keys that this one refuses.
	err := json.Unmarshal(data, &stored)
	switch {
	case stored.Version < 1 && err != nil:
		return File{}, fmt.Errorf("not a profile (%w); `tokentape plan CAPTURE --save-profile FILE` makes one", err)
	case stored.Version < 1:
		return File{}, errors.New("not a profile; `tokentape plan CAPTURE --save-profile FILE` makes one")
	case stored.Version > fileVersion:
		return File{}, fmt.Errorf("a profile of version %d, and this tokentape reads up to %d; upgrade it", stored.Version, fileVersion)
	}
	if err := strictjson.Unmarshal(bytes.TrimSpace(data), &stored); err != nil {
		return File{}, err
	}
	return File{stored.Profile.profile(), stored.Check}, stored.Profile.check()
}

func (p StoredProfile) check() error {
	c := p.Costs
	costs := []float64{c.Step, c.Stream, c.Context, c.Prompt, c.Depth, c.Request, c.RequestToken}
	switch {
	case slices.Min(costs) < 0 || slices.Max(costs) > maxCost:
		return errors.New("each of costs_ms must be from 0 to an hour")
	case c.Step+c.Stream+c.Context == 0:
		return errors.New("costs_ms needs a step, stream or context_token above 0")
	case min(p.Slots.Value, p.BatchTokens.Value, p.CacheTokens.Value) < 0:
		return errors.New("slots, batch_tokens and cache_tokens cannot be negative; 0 is no limit")
	case p.TokensPerFrame <= 0 || p.TokensPerFrame > maxFactor:
		return fmt.Errorf("tokens_per_frame must be above 0 and at most %d", maxFactor)
	case p.Fast <= 0 || p.Fast > 1 || p.Slow < 1 || p.Slow > maxFactor:
		return fmt.Errorf("fast must be above 0 and at most 1, and slow from 1 to %d", maxFactor)
	}
	return nil
}
