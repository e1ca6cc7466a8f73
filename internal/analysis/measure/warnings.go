package measure

import (
	"fmt"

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

func figureWarnings(s *Summary, counts warningCounts, paced bool) []string {
	var w warnings
	all := s.Exchanges()
	w.add(s.Failed > 0, "%d of %d requests failed. They are in no latency or throughput figure.", s.Failed, all)
	w.add(counts.languageBlamed || counts.languageSuspected && s.Completed == 0,
		"A dataset's clips are sent with their rows' language; %s.", LanguageRemedy)
	w.add(s.GaveUp.Count() > 0,
		"%d of %d requests were cancelled before any output, after %.0f ms at the median and %.0f ms at most. Their wait is in no latency figure.",
		s.GaveUp.Count(), all, s.GaveUp.Median(), s.GaveUp.Max())
	w.add(counts.unreadable > 0,
		"%d of %d exchanges have a body in a Content-Encoding other than gzip, deflate, zstd or br. Such a request has no model or shape, and such a reply no TTFT, no counts and no check for an error frame.", counts.unreadable, all)
	w.add(counts.unread > 0,
		"%d frames in %d of %d replies did not parse, or held nothing that tokentape understands. Any output, usage or error in them is missing from the figures; export shows the bytes.", counts.unread, counts.withUnread, all)
	w.addTiming(s, counts, paced)
	w.addTokens(s, counts)
	w.addSpeech(s.Speech)
	w.addSpeechOutput(s.SpeechOutput)
	_, limitsTPOT := s.Limits.Max[FigureTPOT]
	w.add(limitsTPOT && s.OnePiece > 0, "%d of %d replies came in one piece, so they meet the goodput limit on TPOT untested.", s.OnePiece, s.Completed)
	return w
}

func (w *warnings) addTiming(s *Summary, counts warningCounts, paced bool) {
	late := s.Lateness.Percentile(99)
	w.add(late > lateMilliseconds,
		"Requests reached the engine late by tokentape's own doing, %.0f ms at p99. Give tokentape more CPU.", late)
	w.add(paced && Ratio(counts.queued, s.Completed+s.Cancelled) > notableShare && s.MeanLag(s.LagParts.Slot) > 1,
		"%s waited for a place under --max-concurrency. The engine got less load than the trace holds, and the wait is in lag, not in TTFT or E2EL.", english.Plural(counts.queued, "request", ""))
	coalesced := Ratio(counts.coalesced, counts.gaps)
	w.add(coalesced > notableShare,
		"%.1f%% of the output events were coalesced with the next in one read: the engine sent them together, or tokentape lacked the CPU to read between them. The mean ITL holds, but its percentiles are spread out.", 100*coalesced)
	w.add(counts.buffered > 0,
		"%d of %d streamed replies came in one piece, so they have no ITL or TPOT and their TTFT is the time of the whole reply.", counts.buffered, counts.streamed)
	w.add(counts.empty > 0,
		"%d of %d replies ended well but held no output, as some engines' do for too long a prompt. They count as completed and are in E2EL, but not in goodput.", counts.empty, s.Completed)
	w.add(counts.hidden > 0,
		"%d of %d streamed replies had reasoning that was neither sent nor counted apart, so they have no TPOT and meet any limit on it untested. Their ITL holds.", counts.hidden, counts.streamed)
	w.add(counts.heldBack > 0,
		"%s held back by clients that read slowly. Such replies are left out of ITL, TPOT and E2EL.", english.Plural(counts.heldBack, "reply was", "replies were"))
	w.add(counts.lostTimes > 0,
		"%s later chunk times to a limit on memory. ITL lacks those gaps, and their TPOT and E2EL may run to the end of the reply.", english.Plural(counts.lostTimes, "reply lost its", "replies lost their"))
	w.add(Ratio(counts.ownClock, counts.streamed) > notableShare,
		"Kernel receive times were not used for %d of %d streamed replies, so their times include tokentape's delay in reading.", counts.ownClock, counts.streamed)
}

func (w *warnings) addTokens(s *Summary, counts warningCounts) {
	w.add(s.Output.Estimated > 0,
		"Output tokens are estimated for %d of %d replies, which gave no usage. TPOT and token throughput rest on that estimate.", s.Output.Estimated, s.Completed)
	w.add(s.Input.Estimated > 0, "Input tokens are estimated for %d of %d requests.", s.Input.Estimated, s.Completed)
	w.add(s.Output.FromTokenizer > 0, "Output tokens of %d of %d replies were counted by the tokenizer, not the engine.", s.Output.FromTokenizer, s.Completed)
	w.add(s.Input.FromTokenizer > 0, "Input tokens of %d of %d requests were counted by the tokenizer, not the engine.", s.Input.FromTokenizer, s.Completed)
	w.add(counts.noInput > 0 && s.Input.Counted() > 0,
		"%d of %d requests have no count of input tokens, so the input total and the token throughput are too low.", counts.noInput, s.Completed)
	w.add(counts.noOutput > 0 && s.Output.Counted() > 0,
		"%d of %d replies have no count of output tokens, so the output total and the token throughput are too low.", counts.noOutput, s.Completed)

	p := s.Pinned
	w.add(p.Obeyed+p.Unchecked < p.Asked,
		"The engine did not obey the pinned length in %d of %d replies, so it did other work than was asked.", p.Asked-p.Obeyed-p.Unchecked, p.Asked)
	w.add(p.Unchecked > 0, "%d of %d pinned lengths cannot be checked, since the engine gave no usage.", p.Unchecked, p.Asked)
	w.add(p.Estimated > 0, "%d of %d pinned lengths were only estimates of the recorded ones.", p.Estimated, p.Asked)
}
