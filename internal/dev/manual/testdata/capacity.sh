# shellcheck shell=bash
. "$CHECKOUT/internal/dev/manual/testdata/engines.sh"

cp -R "$testdata/capture" .
batching_sim 8000
