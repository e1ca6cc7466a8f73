# shellcheck shell=bash
# Sourced by the scripts that set the scene for a guide.

testdata=$CHECKOUT/internal/dev/manual/testdata

# sim PORT FLAG... starts a simulated engine.
sim() { serve tokentape sim --listen "127.0.0.1:$1" "${@:2}"; }

# batching_sim PORT starts the engine that ./capture was recorded on. It works in
# steps, so its requests slow each other down.
batching_sim() { sim "$1" --profile "$testdata/engine.json"; }
