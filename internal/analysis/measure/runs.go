package measure

import (
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/analysis/settings"
)

// namesShown is how many runs or shards a warning names.
const namesShown = 10

// CountWorkloads counts the different loads among runs. Repeats of one are 1, also
// where bench drew each from another seed to keep the engine's cache cold.
func CountWorkloads(runs []capture.Run) int {
	type load struct {
		capture.RunKind
		settings.Load
	}
	type draw struct {
		load load
		seed string
	}
	traces, most := map[draw]map[string]bool{}, map[load]int{}
	for _, run := range runs {
		s := settings.Parse(run.Settings)
		d := draw{load{run.Kind, s.Load}, s.Seed}
		if traces[d] == nil {
			traces[d] = map[string]bool{}
		}
		traces[d][run.Trace] = true
		most[d.load] = max(most[d.load], len(traces[d]))
	}
	count := 0
	for _, n := range most {
		count += n
	}
	return count
}

// Missing counts the exchanges that the runs stored in segments which were not
// read, leaving out the runs where all of those lie before q's window.
func Missing(runs []capture.Run, q capture.Query) (exchanges int64) {
	for _, run := range runs {
		if !run.MissingUntil.Before(q.Since) {
			exchanges += run.Missing
		}
	}
	return exchanges
}

// runWarnings tells of what the runs did not record. A shard is only missing if
// it is not among the stored runs, whichever of them were selected.
func runWarnings(s *Summary, stored []capture.Run, q capture.Query) []string {
	var w warnings
	w.add(s.Dropped > 0,
		"%s served but dropped from the capture, at any time in its runs. No figure includes dropped exchanges; the proxy's log says why.",
		english.Plural(int(s.Dropped), "exchange was", "exchanges were"))
	w.add(s.Lost.RequestBodies+s.Lost.ReplyBodies > 0,
		"The capture lacks the bodies of %s and %s: a limit was reached, or an upload did not finish. Their times are in the figures, but those requests cannot be replayed.",
		english.Plural(s.Lost.RequestBodies, "request", ""), english.Plural(s.Lost.ReplyBodies, "reply", ""))
	w.add(s.WebSockets > 0,
		"%s relayed but not recorded, at any time in the runs. No figure includes that traffic. With proxy --websocket refuse, clients such as Codex use HTTP instead.",
		english.Plural(int(s.WebSockets), "WebSocket connection was", "WebSocket connections were"))
	missing := Missing(s.Runs, q)
	w.add(missing > 0,
		"%s recorded in segments that are missing: deleted by retention or by hand, or left out. No figure includes those segments.",
		english.Plural(int(missing), "exchange was", "exchanges were"))

	var unfinished, passes []string
	for _, run := range s.Runs {
		share := settings.Parse(run.Settings).Sampled()
		w.add(share < 1,
			"The proxy recorded a sample of %.4g%% of its traffic. Counts, throughputs and peaks are those of the sample, so divide counts and rates by that share; latencies need no scaling.", 100*share)
		switch {
		case run.Shard != nil && !slices.Contains(passes, run.Shard.Group):
			passes = append(passes, run.Shard.Group)
			w.addShards(*run.Shard, stored, q)
		case run.Shard == nil && run.Ended.IsZero() && !run.Continues:
			unfinished = append(unfinished, run.ID)
		}
	}
	w = append(w, storedWarnings(s.Runs)...)
	w.add(len(unfinished) > 0,
		"Not every run has ended (%s): its writer is still at work or died, so its last exchanges may be missing.", listed(unfinished))
	workloads := CountWorkloads(s.Runs)
	w.add(workloads > 1,
		"These figures pool %d different workloads. To set one against another, use compare.", workloads)

	seen := map[string]bool{}
	return slices.DeleteFunc(w, func(warning string) bool {
		repeated := seen[warning]
		seen[warning] = true
		return repeated
	})
}

func (w *warnings) addShards(shard capture.Shard, runs []capture.Run, q capture.Query) {
	missing, dead := LostShards(shard, runs, q)
	w.add(len(missing) > 0, "Missing from run %s: shard %s. The figures cover only a part of the load; name the captures of all shards.", shard.Group, listed(missing))
	w.add(len(dead) > 0, "Died or still running in run %s: shard %s. The figures cover only a part of the load; wait for it, or run it again.", shard.Group, listed(dead))
}

// LostShards names the shards of a group that are not among the runs, and those
// that have not ended.
func LostShards(shard capture.Shard, runs []capture.Run, q capture.Query) (missing, dead []string) {
	ended := map[int]bool{}
	for _, run := range runs {
		if run.Shard != nil && run.Shard.Group == shard.Group {
			// A window may have left out the segment that holds a shard's end.
			ended[run.Shard.Index] = !run.Ended.IsZero() || run.Continues && !q.Until.IsZero()
		}
	}
	for index := range shard.Count {
		name := strconv.Itoa(index) + "/" + strconv.Itoa(shard.Count)
		if done, found := ended[index]; !found {
			missing = append(missing, name)
		} else if !done {
			dead = append(dead, name)
		}
	}
	return missing, dead
}

func selectionWarnings(s *Summary, stored []capture.Run, o Options) []string {
	var w warnings
	q := o.Query
	selected := o.Keep != nil || q.Path != "" || q.Model != "" || !q.Since.IsZero() || !q.Until.IsZero()
	w.add(s.Exchanges() == 0 && !selected, "There are no exchanges to measure.")
	w.add(s.Exchanges() == 0 && selected, "No exchange matches the selection. Leave out its flags one by one to see which excludes them.")
	shapes := slices.ContainsFunc(stored, func(run capture.Run) bool { return settings.Parse(run.Settings).Record == "shape" })
	w.add(s.Exchanges() == 0 && o.Keep != nil && shapes,
		"In a shape-only capture, ids and the labels that come from requests are keyed hashes, which --by and export show.")
	return w
}

// DamageWarnings words what a reader of a capture had to skip.
func DamageWarnings(damage []capture.Damage) []string {
	var w warnings
	for i, d := range damage {
		w.add(i < namesShown, "Damaged segment %s.", d)
	}
	w.add(len(damage) > namesShown, "There is damage in %s; verify lists all of it.", english.Plural(len(damage)-namesShown, "more place", ""))
	return w
}

func listed(names []string) string {
	if len(names) > namesShown {
		return strings.Join(names[:namesShown], ", ") + " and " + strconv.Itoa(len(names)-namesShown) + " more"
	}
	return strings.Join(names, ", ")
}
