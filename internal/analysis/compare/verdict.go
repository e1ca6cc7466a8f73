package compare

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
)

// decide gives the verdict on the whole. limited says that the user set the limits.
func (c *Comparison) decide(limited bool) {
	rows := func(verdict Verdict) []Row {
		return slices.DeleteFunc(slices.Clone(c.Rows), func(r Row) bool { return r.Verdict != verdict })
	}
	var rises, concerns []string
	undecidedRise, leftOut := false, ""
	for _, rise := range c.Rises {
		if rise.Verdict == Worse {
			rises = append(rises, rise.Text)
			if !rise.ofAnswers() {
				leftOut = " The latencies leave those requests out."
			}
		}
		undecidedRise = undecidedRise || rise.Verdict == Inconclusive
	}
	for _, concern := range c.Concerns {
		if concern.Invalidates {
			concerns = append(concerns, concern.Text, concern.Remedy)
		}
	}
	// A tail that the user did not ask about is nearly always undecided in a single
	// run. It holds up the verdict only if it is also past the limit as measured.
	undecided := rows(Inconclusive)
	blocking := slices.DeleteFunc(slices.Clone(undecided), func(r Row) bool { return !limited && r.tail && !r.beyond })

	switch fatal, worse := c.fatalConcern(), rows(Worse); {
	case fatal != nil:
		c.Verdict, c.Reason = Invalid, fatal.Text+" "+fatal.Remedy
	case len(rises) > 0:
		c.Verdict, c.Reason = Worse, strings.Join(rises, " ")+leftOut
	case c.New.Failed == c.New.Requests || c.Base.Failed == c.Base.Requests:
		c.Verdict, c.Reason = Invalid, "Every request of one side failed. See its report for why."
	case len(worse) > 0:
		c.Verdict, c.Reason = Worse, "Past the limit by more than the noise: "+names(worse, true)+"."
	case len(concerns) > 0:
		c.Verdict, c.Reason = Invalid, strings.Join(concerns, " ")
	case undecidedRise || len(blocking) > 0 || len(rows(NotWorse)) == 0:
		c.decideInconclusive(blocking)
	case limited:
		c.Verdict, c.Reason = NotWorse, "Every figure is within its limit, noise included."
	case len(undecided) > 0:
		c.Verdict = NotWorse
		c.Reason = "No mean, median or rate is more than 10% worse. These tails are within 10% as measured, but too noisy to be sure of: " + names(undecided, false) + "."
	default:
		c.Verdict, c.Reason = NotWorse, "No figure is more than 10% worse, noise included."
	}
}

func (c *Comparison) decideInconclusive(rows []Row) {
	var absent, bare, noisy []Row
	var reasons []string
	for _, row := range rows {
		switch {
		case row.tooFew != "":
			reasons = append(reasons, row.tooFew)
		case row.RunsNeeded == 0:
			absent = append(absent, row)
		case !row.NewLow.Known() || !row.OnValue && !row.Low.Known() && row.Base != 0:
			bare = append(bare, row)
		default:
			noisy = append(noisy, row)
		}
	}
	if reasons != nil {
		reasons = append(reasons, "Replay more requests, or widen the limit.")
	}
	for _, rise := range c.Rises {
		if rise.Verdict == Inconclusive {
			reasons = append(reasons, rise.Text+" That may be chance.")
			rows = append(rows, Row{RunsNeeded: rise.RunsNeeded, beyond: true})
		}
	}
	c.RunsNeeded = runsNeeded(rows)
	if len(rows) == 0 {
		reasons = append(reasons, "The sides have no figure in common.")
	}
	if absent != nil {
		reasons = append(reasons, "Not measured on both sides: "+names(absent, false)+".")
	}
	if slices.ContainsFunc(absent, func(r Row) bool { return r.Figure == goodputKey }) {
		reasons = append(reasons, "Goodput needs limits, such as --goodput ttft:500.")
	}
	if bare != nil {
		reasons = append(reasons, "Nothing is known of the noise in "+names(bare, true)+".")
	}
	if noisy != nil {
		reasons = append(reasons, "The limit lies within the noise of "+names(noisy, true)+".")
	}
	switch {
	case c.RunsNeeded >= MostRuns:
		reasons = append(reasons, fmt.Sprintf("It would take %d runs a side or more to decide: lengthen the runs or widen the limit.", MostRuns))
	case c.RunsNeeded > 0 && c.follows:
		reasons = append(reasons, fmt.Sprintf("A follower is a single run: let it go on for longer, or %s.", withoutFollow(c.RunsNeeded)))
	case c.RunsNeeded > 0:
		reasons = append(reasons, fmt.Sprintf("About %d runs a side would decide (replay --runs %[1]d, or bench --append-result).", c.RunsNeeded))
	}
	c.Verdict, c.Reason = Inconclusive, strings.Join(reasons, " ")
}

// runsNeeded goes by the nearest figure that looks worse, since one is enough for
// that verdict. If none does, all must be decided.
func runsNeeded(rows []Row) int {
	forAll, forWorse := 0, 0
	for _, row := range rows {
		forAll = max(forAll, row.RunsNeeded)
		if row.beyond && (forWorse == 0 || row.RunsNeeded < forWorse) {
			forWorse = row.RunsNeeded
		}
	}
	return cmp.Or(forWorse, forAll)
}

// names lists the first few rows' figures, with what they measured if asked.
func names(rows []Row, values bool) string {
	const shown = 3
	var words []string
	for _, row := range rows[:min(len(rows), shown)] {
		switch {
		case !values:
			words = append(words, row.Figure)
		case row.InPoints && !row.New.Known():
			words = append(words, fmt.Sprintf("%s (%.1f%% to %.1f%%)", row.Figure, 100*row.NewLow, 100*row.NewHigh))
		case row.InPoints:
			words = append(words, fmt.Sprintf("%s (%.1f%%)", row.Figure, 100*row.New))
		case row.OnValue || !row.Change.Known():
			words = append(words, fmt.Sprintf("%s (%.5g)", row.Figure, row.New))
		default:
			words = append(words, fmt.Sprintf("%s (%+.1f%%)", row.Figure, 100*row.Change))
		}
	}
	if len(rows) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(words, ", "), len(rows)-shown)
	}
	return strings.Join(words, ", ")
}

func (c *Comparison) explainMethod(base, new *input) {
	note := func(format string, args ...any) { c.Notes = append(c.Notes, fmt.Sprintf(format, args...)) }
	switch {
	case base.Runs > 1 && new.Runs > 1:
		c.Method = ByRuns
	case base.blocks == nil || new.blocks == nil:
		c.Method = WithoutMethod
	case base.Runs == 1 && new.Runs == 1:
		c.Method = ByBlocks
		remedy := "Make three runs to include it (replay --runs 3, or bench --append-result)."
		if c.follows {
			remedy = "To include it, " + withoutFollow(fewestRuns) + "."
		}
		note("With one run a side the intervals come from blocks of time, and the noise between runs is unknown. %s", remedy)
	default:
		c.Method = ByRunsBlocks
		note("One side has a single run, so its noise between runs is unknown. Each interval is the wider of those from blocks of time and from the other side's runs.")
	}
	for _, side := range []*input{base, new} {
		switch {
		case c.Method != WithoutMethod || side.blocks != nil:
		case len(side.requests) == 0:
			note("%s has no per-request data, so there is no interval. Compare captures, or save with --save-detailed, or append several runs on both sides with --append-result.", side.Name)
		default:
			note("%s has fewer than %d requests a run, too few for an interval without several runs on both sides.", side.Name, fineBlocks)
		}
		leftOut := func(n int, one, several string) {
			if n > 0 {
				note("%s of %s %s", english.Plural(n, "exchange", ""), side.Name, english.PluralWord(n, one, several))
			}
		}
		leftOut(side.notInference, "is not inference, such as a call that counts tokens, and is left out.",
			"are not inference, such as calls that count tokens, and are left out.")
		if side.production {
			leftOut(side.leftOut, "was not replayed and is left out, though it may have loaded its engine.",
				"were not replayed and are left out, though they may have loaded its engine.")
		} else {
			leftOut(side.leftOut, "is not in the other capture, or was cut off by Ctrl-C, and is left out.",
				"are not in the other capture, or were cut off by Ctrl-C, and are left out.")
		}
	}
	if slices.ContainsFunc(c.Rows, func(r Row) bool { return r.drifts }) {
		note("The change drifts in the course of the run, as behind a growing queue. Blocks of time may then understate the noise.")
	}
	if base.CachedShare.Known() != new.CachedShare.Known() {
		note("Only one side gives its cached share, so a warm prefix cache cannot be ruled out.")
	}
	if cachesDiffer(base, new) && saltedAlike(base, new) {
		note("The cached share went from %.0f%% to %.0f%%. Both sides were salted, so that counts as the engine's own doing.", 100*base.CachedShare, 100*new.CachedShare)
	}
	for _, rise := range c.Rises {
		switch {
		case rise.Verdict == NotWorse && rise.Change < notableRise:
			note("%s That little may be chance.", rise.Text)
		case rise.Verdict == NotWorse || rise.Verdict == Inconclusive && c.Verdict != Inconclusive:
			note("%s That may be chance.", rise.Text)
		}
	}
	c.Notes = slices.Compact(c.Notes)
}
