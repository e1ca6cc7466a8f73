package measure

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/tokentape/tokentape/capture"
	"github.com/tokentape/tokentape/internal/api/content"
	"github.com/tokentape/tokentape/internal/api/dialect"
)

const (
	// lateMilliseconds is the p99 of our lateness above which a report warns.
	lateMilliseconds = 10
	// notableShare is the part of the values that it takes to move a p99.
	notableShare = 0.01
)

// warningCounts holds the counts that appear in warnings and in no figure.
type warningCounts struct {
	heldBack, lostTimes int
	// unreadable counts the exchanges with a body in an unknown encoding.
	unreadable         int
	gaps, coalesced    int
	streamed, ownClock int
	// buffered counts the streams of several tokens that came in one piece.
	buffered int
	// empty counts the generations that had no output.
	empty int
	// unread counts frames, in so many replies.
	unread, withUnread int
	// hidden counts the streams whose reasoning has neither text nor count.
	hidden int
	// noInput and noOutput count replies that should have that count and lack it.
	noInput, noOutput int
	queued            int
	// A transcription may have failed for its language, and an engine said so.
	languageSuspected, languageBlamed bool
}

func (counts *warningCounts) add(x *capture.Exchange, gaps int) {
	count := func(n *int, holds bool) {
		if holds {
			*n++
		}
	}
	count(&counts.unreadable, !content.Readable(x.Request.Header) || !content.Readable(x.Reply.Header))
	count(&counts.heldBack, x.HeldBack)
	count(&counts.lostTimes, x.Lost.Times)
	count(&counts.queued, x.Lag.Slot > 0)
	if gaps > 0 {
		counts.gaps += gaps
		for i := range x.Reply.Events {
			count(&counts.coalesced, x.Reply.Events[i].Coalesced)
		}
	}
	if x.Outcome != capture.OK {
		return
	}
	count(&counts.streamed, x.Reply.Streamed)
	count(&counts.ownClock, x.Reply.Streamed && !x.KernelTimes)
	count(&counts.buffered, x.Reply.Streamed && x.Usage.Output.Tokens > 1 && OnePiece(x))
	count(&counts.empty, noOutput(x))
	count(&counts.hidden, x.Reply.HiddenReasoning && x.Reply.Streamed && x.Usage.Output.Source == capture.FromEngine)
	count(&counts.noInput, x.Usage.Input.Source == "")
	count(&counts.noOutput, x.Usage.Output.Source == "" && !pooling(x))
}

// addUnread takes failures too, whose cause this may be.
func (counts *warningCounts) addUnread(x *capture.Exchange) {
	if x.Reply.Unread > 0 {
		counts.unread += x.Reply.Unread
		counts.withUnread++
	}
}

// pooling reports whether the API generates no tokens.
func pooling(x *capture.Exchange) bool {
	api := dialect.ByName(x.Dialect)
	return api != nil && !api.Generates()
}

type warnings []string

func (w *warnings) add(holds bool, format string, args ...any) {
	if holds {
		*w = append(*w, fmt.Sprintf(format, args...))
	}
}

// outOf writes "1 of 1 reply" and "3 of 1,200 replies".
func outOf(n, all int, noun string) string {
	return humanize.Comma(int64(n)) + " of " + english.Plural(all, noun, "")
}

func were(n int) string { return english.PluralWord(n, "was", "were") }
func have(n int) string { return english.PluralWord(n, "has", "have") }

func figureWarnings(s *Summary, counts warningCounts, paced bool) []string {
	var w warnings
	all := s.Exchanges()
	w.add(s.Failed > 0, "%s failed. Failures are in no latency or throughput figure.", outOf(s.Failed, all, "request"))
	w.add(counts.languageBlamed || counts.languageSuspected && s.Completed == 0,
		"A dataset's clips are sent with their rows' language; %s.", LanguageRemedy)
	w.add(s.GaveUp.Count() > 0,
		"%s %s cancelled before any output, after %.0f ms at the median and %.0f ms at most. That wait is in no latency figure.",
		outOf(s.GaveUp.Count(), all, "request"), were(s.GaveUp.Count()), s.GaveUp.Median(), s.GaveUp.Max())
	w.add(counts.unreadable > 0,
		"%s %s a body in a Content-Encoding other than gzip, deflate, zstd or br. Such a request has no model or shape, and such a reply no TTFT, no counts and no check for an error frame. Have the client or the gateway use one of those, or none.",
		outOf(counts.unreadable, all, "exchange"), have(counts.unreadable))
	w.add(counts.unread > 0,
		"%s in %s did not parse, or held nothing that tokentape understands. Any output, usage or error there is missing from the figures; export shows the bytes, of the replies with unread_frames.",
		english.Plural(counts.unread, "frame", ""), outOf(counts.withUnread, all, "reply"))
	w.addTiming(s, counts, paced)
	w.addTokens(s, counts)
	w.addSpeech(s.Speech)
	w.addSpeechOutput(s.SpeechOutput)
	_, limitsTPOT := s.Limits.Max[FigureTPOT]
	w.add(limitsTPOT && s.OnePiece > 0, "%s came in one piece. Such replies meet the goodput limit on TPOT untested.", outOf(s.OnePiece, s.Completed, "reply"))
	return w
}

func (w *warnings) addTiming(s *Summary, counts warningCounts, paced bool) {
	late := s.Lateness.Percentile(99)
	w.add(late > lateMilliseconds,
		"Requests reached the engine late by tokentape's own doing, %.0f ms at p99. Give tokentape more CPU.", late)
	w.add(paced && Ratio(counts.queued, s.Completed+s.Cancelled) > notableShare && s.MeanLag(s.LagParts.Slot) > 1,
		"%s waited for a place under --max-concurrency. The engine got less load than the trace holds, and the wait is in lag, not in TTFT or E2EL. Raise the limit, or add the lag to those.",
		english.Plural(counts.queued, "request", ""))
	coalesced := Ratio(counts.coalesced, counts.gaps)
	w.add(coalesced > notableShare,
		"%.1f%% of the output events were coalesced with the next in one read: the engine sent them together, or tokentape lacked the CPU to read between them. The mean ITL holds, but its percentiles are spread out.", 100*coalesced)
	w.add(counts.buffered > 0,
		"%s came in one piece. Such replies have no ITL or TPOT, and their TTFT is the time of the whole reply. Look for a gateway that buffers.",
		outOf(counts.buffered, counts.streamed, "streamed reply"))
	w.add(counts.empty > 0,
		"%s ended well but held no output, as some engines' do for too long a prompt. Such replies count as completed and are in E2EL, but not in goodput.",
		outOf(counts.empty, s.Completed, "reply"))
	w.add(counts.hidden > 0,
		"%s had reasoning that was neither sent nor counted apart. Such replies have no TPOT and meet any limit on it untested. Their ITL holds.",
		outOf(counts.hidden, counts.streamed, "streamed reply"))
	w.add(counts.heldBack > 0,
		"%s held back by clients that read slowly. Such replies are left out of ITL, TPOT and E2EL.", english.Plural(counts.heldBack, "reply was", "replies were"))
	w.add(counts.lostTimes > 0,
		"%s later chunk times to a limit on memory. ITL lacks those gaps, and TPOT and E2EL may run to the end of the reply. For a proxy, raise --buffer.",
		english.Plural(counts.lostTimes, "reply lost its", "replies lost their"))
	w.add(Ratio(counts.ownClock, counts.streamed) > notableShare,
		"Kernel receive times were not used for %s, whose times include tokentape's delay in reading.", outOf(counts.ownClock, counts.streamed, "streamed reply"))
}

func (w *warnings) addTokens(s *Summary, counts warningCounts) {
	w.add(s.Output.Estimated > 0,
		"Output tokens are estimated for %s, which gave no usage. TPOT and token throughput rest on that estimate. Have clients ask for usage; in a chat, that is stream_options.include_usage.",
		outOf(s.Output.Estimated, s.Completed, "reply"))
	w.add(s.Input.Estimated > 0, "Input tokens are estimated for %s.", outOf(s.Input.Estimated, s.Completed, "request"))
	w.add(s.Output.FromTokenizer > 0, "Output tokens of %s were counted by the tokenizer, not the engine.", outOf(s.Output.FromTokenizer, s.Completed, "reply"))
	w.add(s.Input.FromTokenizer > 0, "Input tokens of %s were counted by the tokenizer, not the engine.", outOf(s.Input.FromTokenizer, s.Completed, "request"))
	w.add(counts.noInput > 0 && s.Input.Counted() > 0,
		"%s %s no count of input tokens, so the input total and the token throughput are too low.", outOf(counts.noInput, s.Completed, "request"), have(counts.noInput))
	w.add(counts.noOutput > 0 && s.Output.Counted() > 0,
		"%s %s no count of output tokens, so the output total and the token throughput are too low.", outOf(counts.noOutput, s.Completed, "reply"), have(counts.noOutput))

	p := s.Pinned
	w.add(p.Obeyed+p.Unchecked < p.Asked,
		"The engine did not obey the pinned length in %s, so it did other work than was asked. Compare the runs' output totals.",
		outOf(p.Asked-p.Obeyed-p.Unchecked, p.Asked, "reply"))
	w.add(p.Unchecked > 0, "%s cannot be checked, since the engine gave no usage.", outOf(p.Unchecked, p.Asked, "pinned length"))
	w.add(p.Estimated > 0, "%s %s only %s.", outOf(p.Estimated, p.Asked, "pinned length"), were(p.Estimated),
		english.PluralWord(p.Estimated, "an estimate of the recorded one", "estimates of the recorded ones"))
}
