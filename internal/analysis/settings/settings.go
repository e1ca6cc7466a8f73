// Package settings gives types to the options that a run stores as strings, by
// flag name, in capture.Run.Settings.
package settings

import (
	"flag"
	"maps"
	"time"
)

// Settings are the options of a run. A zero field is one that is not stored. To
// add a setting, give it a field, in Load if it defines one, and a line in flags.
type Settings struct {
	Load
	// Seed is bench's, as it was given.
	Seed string
	// Cache is "keep", "salt" or "reset".
	Cache                    string
	PinOutput, Conversations bool
	// Greedy says that the requests asked for the likeliest tokens.
	Greedy bool
	// Engine and Endpoint are set where the user named them. ExtraBody is a digest.
	Engine, Endpoint, ExtraBody string
	// Normalizer is set where the user chose the rules for word errors.
	Normalizer string
	// Replicas and Route are set where several engines shared the load.
	Replicas int
	Route    string
	// Follow says that a replay sent a live capture's requests, each after Delay.
	Follow bool
	Delay  time.Duration
	// Record is "full" or "shape", and Sample the share that a proxy recorded.
	Record string
	Sample float64
	// TextLabels names, between commas, a proxy's labels that took nothing from requests.
	TextLabels string

	// stored is what Parse was given.
	stored map[string]string
}

// Load is equal for runs that ask for the same load, whatever their seed.
type Load struct {
	Speed, RequestRate, Burstiness float64
	MaxConcurrency, NumPrompts     int
	Duration                       time.Duration
	Model                          string
	// Sessions is set with Scale and Users too, which imply it.
	Sessions bool
	Scale    float64
	Users    int
	// Dataset is only set by bench.
	Dataset string
}

// flags binds each field to its name, and leaves its value as it is.
func (s *Settings) flags() *flag.FlagSet {
	f := new(flag.FlagSet)
	f.Float64Var(&s.Speed, "speed", s.Speed, "")
	f.Float64Var(&s.RequestRate, "request-rate", s.RequestRate, "")
	f.Float64Var(&s.Burstiness, "burstiness", s.Burstiness, "")
	f.IntVar(&s.MaxConcurrency, "max-concurrency", s.MaxConcurrency, "")
	f.IntVar(&s.NumPrompts, "num-prompts", s.NumPrompts, "")
	f.DurationVar(&s.Duration, "duration", s.Duration, "")
	f.StringVar(&s.Model, "model", s.Model, "")
	f.BoolVar(&s.Sessions, "sessions", s.Sessions, "")
	f.Float64Var(&s.Scale, "scale", s.Scale, "")
	f.IntVar(&s.Users, "users", s.Users, "")
	f.StringVar(&s.Dataset, "dataset-name", s.Dataset, "")
	f.StringVar(&s.Seed, "seed", s.Seed, "")
	f.StringVar(&s.Cache, "cache", s.Cache, "")
	f.BoolVar(&s.PinOutput, "pin-output", s.PinOutput, "")
	f.BoolVar(&s.Greedy, "greedy", s.Greedy, "")
	f.BoolVar(&s.Conversations, "conversations", s.Conversations, "")
	f.StringVar(&s.Engine, "engine", s.Engine, "")
	f.StringVar(&s.Endpoint, "endpoint", s.Endpoint, "")
	f.StringVar(&s.ExtraBody, "extra-body", s.ExtraBody, "")
	f.StringVar(&s.Normalizer, "normalizer", s.Normalizer, "")
	f.IntVar(&s.Replicas, "replicas", s.Replicas, "")
	f.StringVar(&s.Route, "route", s.Route, "")
	f.BoolVar(&s.Follow, "follow", s.Follow, "")
	f.DurationVar(&s.Delay, "delay", s.Delay, "")
	f.StringVar(&s.Record, "record", s.Record, "")
	f.Float64Var(&s.Sample, "sample", s.Sample, "")
	f.StringVar(&s.TextLabels, "text-labels", s.TextLabels, "")
	return f
}

// Parse reads stored settings. A user's program may store anything, so an
// unknown name or a malformed value is no error.
func Parse(stored map[string]string) Settings {
	s := Settings{stored: stored}
	s.flags().VisitAll(func(f *flag.Flag) {
		// NaN would make a Load differ from itself.
		if f.Value.Set(stored[f.Name]) != nil || f.Value.String() == "NaN" {
			_ = f.Value.Set(f.DefValue)
		}
	})
	return s
}

// Map returns the settings to store: all that Parse was given, as it was spelled,
// and the fields that have been changed since.
func (s Settings) Map() map[string]string {
	stored, parsed := map[string]string{}, Parse(s.stored)
	maps.Copy(stored, s.stored)
	before := parsed.flags()
	s.flags().VisitAll(func(f *flag.Flag) {
		if f.DefValue != before.Lookup(f.Name).DefValue {
			stored[f.Name] = f.DefValue
		}
	})
	return stored
}

// Sampled returns the share of its traffic that the run recorded, 1 for all.
func (s Settings) Sampled() float64 {
	if s.Sample > 0 && s.Sample < 1 {
		return s.Sample
	}
	return 1
}

// StartedCold reports whether the engine's cache held nothing of use to the run.
func (s Settings) StartedCold() bool { return s.FreshSalt() || s.Cache == "reset" }

// FreshSalt reports whether the run had a salt that no other has. Greedy runs share theirs.
func (s Settings) FreshSalt() bool { return s.Cache == "salt" && !s.Greedy }
