// Package engines has only tests, which run the tokentape binary against real
// engines and clients. Their expected counts come from the replies, /metrics and
// result files of those. They also check that compare catches a changed chat
// template and coarser weights on llama.cpp, and a narrowed beam on pocketsphinx,
// whose word errors must equal those of NIST's sclite.
//
// The engines get a temporary home, no telemetry and only loopback ports. They are slow
// to start, so each way to start one has one test, whose subtests share it in turn.
// Together they take about three minutes and both cores of a small machine:
//
//	. .ci/tools && go test ./internal/dev/engines -v
package engines
