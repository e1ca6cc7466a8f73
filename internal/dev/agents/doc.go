// Package agents has only tests, which run real agents through the proxy against a
// scripted model, and compare the links found in a full and a shape-only capture with
// the script's. Each agent gets an empty home and a network namespace with only loopback.
//
// .ci/tools installs Codex and the OpenAI Agents SDK. OpenCode and Qwen Code run too
// once they are installed:
//
//	. .ci/tools && npm install --prefix "$TOKENTAPE_TEST_AGENTS" opencode-ai@1.19.5 @qwen-code/qwen-code@0.24.4
//	go test ./internal/dev/agents -v
package agents
