# shellcheck shell=bash
. "$CHECKOUT/internal/dev/manual/testdata/engines.sh"

serve python3 "$testdata/agent_model.py"
batching_sim 8001
my-agent() { python3 "$testdata/agent.py" "$@"; }
