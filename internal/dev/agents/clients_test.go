package agents

import (
	_ "embed"
	"fmt"
	"slices"
)

// A client is an agent from npm, and the calls that its tools take.
type client struct {
	name string
	// optional marks one that .ci/tools does not install.
	optional bool
	// sendsIDs marks one that names its session or its agents.
	sendsIDs bool
	// stateful marks one that sends previous_response_id in place of its history.
	stateful bool
	// program is the path in node_modules of what runs.
	program string
	// setup returns how it is run against an API at url.
	setup func(url string) setup

	tool  func(n int) call
	spawn func(subAgent) call
	// wait is what the root replies while a sub-agent runs. It is nil if a spawn blocks.
	wait *output
}

type setup struct {
	// files go into the empty home.
	files map[string]string
	env   []string
	// runs holds the arguments of the program, for each time that it is started.
	runs [][]string
}

var clients = []client{
	codex,
	agentsSDK("responses"), agentsSDK("chat_completions"), agentsSDK("stateful"),
	openCode, qwenCode,
}

// codex names no model. For its default one it sends additional_tools and agent_message items.
var codex = client{
	name: "codex", sendsIDs: true, program: "@openai/codex/bin/codex.js",
	setup: func(url string) setup {
		return setup{
			files: map[string]string{".codex/config.toml": fmt.Sprintf(`model_provider = "t"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features.plugins = false
features.apps = false
[model_providers.t]
name = "t"
base_url = %q
env_key = "DUMMY_KEY"
wire_api = "responses"
`, url)},
			env:  []string{"DUMMY_KEY=dummy"},
			runs: [][]string{{"exec", "--skip-git-repo-check", prompt}, {"exec", "--skip-git-repo-check", "resume", "--last", followUp}},
		}
	},
	tool: func(n int) call { return call{"exec", fmt.Sprintf(`text("step %d")`, n)} },
	spawn: func(a subAgent) call {
		// One begins afresh, and the other inherits the root's history.
		fork := map[string]string{"alpha": "none", "beta": "all"}[a.name]
		return call{"spawn_agent", jsonOf(object{"message": a.task, "task_name": a.name, "fork_turns": fork})}
	},
	wait: &output{calls: []call{{"wait_agent", `{"timeout_ms":300000}`}}},
}

//go:embed testdata/agent.cjs
var sdkAgent string

func agentsSDK(api string) client {
	return client{
		name: "sdk_" + api, stateful: api == "stateful",
		setup: func(url string) setup {
			return setup{
				files: map[string]string{"agent.cjs": sdkAgent},
				env:   []string{"OPENAI_BASE_URL=" + url, "OPENAI_API_KEY=dummy", "OPENAI_AGENTS_DISABLE_TRACING=1"},
				runs:  [][]string{{"agent.cjs", api, prompt, followUp}},
			}
		},
		tool:  func(n int) call { return call{"look_up", jsonOf(object{"page": n})} },
		spawn: func(a subAgent) call { return call{"delegate", jsonOf(object{"input": a.task})} },
	}
}

func glob(n int) call { return call{"glob", jsonOf(object{"pattern": fmt.Sprintf("*.%d", n)})} }

var openCode = client{
	name: "opencode", optional: true, sendsIDs: true, program: "opencode-linux-x64/bin/opencode",
	setup: func(url string) setup {
		env := []string{"OPENCODE_CONFIG_CONTENT=" + jsonOf(object{
			"autoupdate": false, "share": "disabled", "enabled_providers": []string{"t"}, "model": "t/m",
			"provider": object{"t": object{"npm": "@ai-sdk/openai-compatible", "options": object{"baseURL": url, "apiKey": "dummy"}, "models": object{"m": object{}}}},
		})}
		for _, feature := range []string{"AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE"} {
			env = append(env, "OPENCODE_DISABLE_"+feature+"=1")
		}
		return setup{env: env, runs: [][]string{{"run", prompt}, {"run", "--continue", followUp}}}
	},
	tool: glob,
	spawn: func(a subAgent) call {
		return call{"task", jsonOf(object{"description": a.name, "prompt": a.task, "subagent_type": "general"})}
	},
}

var qwenCode = client{
	name: "qwen", optional: true, program: "@qwen-code/qwen-code/cli-entry.js",
	setup: func(url string) setup {
		flags := []string{"--approval-mode", "default", "--allowed-tools", "agent", "--auth-type", "openai"}
		return setup{
			files: map[string]string{".qwen/settings.json": `{"general":{"enableAutoUpdate":false},"privacy":{"usageStatisticsEnabled":false},"telemetry":{"enabled":false}}`},
			env:   []string{"OPENAI_BASE_URL=" + url, "OPENAI_API_KEY=dummy", "OPENAI_MODEL=m"},
			runs:  [][]string{slices.Concat(flags, []string{prompt}), slices.Concat(flags, []string{"--continue", followUp})},
		}
	},
	tool: glob,
	spawn: func(a subAgent) call {
		return call{"agent", jsonOf(object{"description": a.name, "prompt": a.task, "subagent_type": "general-purpose"})}
	},
	wait: &output{text: "I am waiting for a sub-agent."},
}
