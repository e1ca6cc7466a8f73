// Package engines holds the tests that run the tokentape binary against a real
// vLLM, its client, Ollama, llama.cpp and pocketsphinx. An engine is slow to start, so
// each way to start one has one test, whose subtests share it in turn.
package engines
