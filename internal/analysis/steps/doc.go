// Package steps models an engine that works in steps: each gives a token to every
// running stream and takes a part of the waiting prompts. It finds the steps in the
// times of recorded chunks, fits what they cost, and simulates other loads.
//
// Sharing tells which traffic one engine served. A Recording takes that traffic, and
// cuts the frames that reached different streams together into steps (rebuild.go).
//
// Fit refuses traffic that does not show its steps (visible.go). It sums the steps into
// rows whose work is known (rows.go), and fits Costs to them by least squares. The time
// that a step took beyond its decoding goes to the prompts (attribute.go), which shows
// the engine's limits (limits.go) and improves the rows, so this is done three times.
// Explain splits one request's time by the same attribution.
//
// A Profile's Fast and Slow hold the engine's speed 9 times in 10, going by how the
// recording's four quarters differ.
//
// Simulate sends a load to one Scheduler for each replica, on a virtual clock, and yields
// the exchanges that a replay would have recorded.
package steps
