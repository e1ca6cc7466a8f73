// Package compare decides whether one set of runs is worse than another, with
// regard to their noise and to whatever else differs between them.
//
// Each Source, a capture or a result file, is read into an input. Requests pair by their
// ids in the trace, which for production are the ids that a replay of it has, and in a
// result file by their order. Concerns (validity.go) are the differences besides the
// engine. Each figure then gets an estimate, each Limit a Row, and decide the Verdict.
//
// # Intervals of figures
//
// Requests of one run wait in one queue, so they are never taken as independent.
//
//   - Several runs a side: Welch's t-interval on the logarithms of the runs' values, or
//     on the values themselves if one is 0.
//   - One run a side: the run is cut into 5 and into 20 blocks, and each is set against
//     the same block of the other run (blockNoise, pairBlocks, allowForBacklog). Session
//     figures have blocks of whole sessions. A max or std gets no interval from blocks.
//   - One run against several: the wider of that interval and one in which the single
//     run varies as the others do (allowForRuns).
//
// # Intervals of shares
//
// A Rise in failures has Newcombe's interval, with its counts divided by how much more
// they vary than those of independent requests would, between blocks or between runs
// (dispersion). So a burst, or one bad run, counts about once: against a base with none,
// it takes some five separate failures or an outage of half a run to be Worse. Malformed
// and cut answers have sessions in place of blocks, and are widened to hold together.
//
// Drift is a mean over requests, with a t-interval from the sums of whole sessions
// (clustered). A certain net shift to one tool or finish reason takes its place if it is
// larger (netShift). Answers are read in a second pass, and only a digest of each is kept.
//
// The tests named CoverTheTruth and ManyTrials count how often these intervals hold.
package compare
