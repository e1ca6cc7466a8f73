# shellcheck shell=bash
. "$CHECKOUT/internal/dev/manual/testdata/engines.sh"

sim 8000
