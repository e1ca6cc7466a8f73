# shellcheck shell=bash
. "$CHECKOUT/internal/dev/manual/testdata/engines.sh"

sim 8000
sim 8001 --itl 30ms
