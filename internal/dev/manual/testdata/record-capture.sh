#!/usr/bin/env bash
# Records ./capture, which the guides on slow requests and capacity read. It is kept
# in the repository because a busy machine blurs the steps that they infer. Run
# this on an idle one, in an empty folder, and paste the guides' output anew.
set -eu
CHECKOUT=$(cd "$(dirname "$0")/../../../.." && pwd)
. "$CHECKOUT/internal/dev/manual/testdata/engines.sh"
serve() { "$@" & sleep 1; }
trap 'kill $(jobs -p); wait' EXIT

batching_sim 8000
serve tokentape proxy --upstream http://127.0.0.1:8000 --label tenant=header:X-Tenant
python3 "$testdata/traffic.py" 40 4 | tokentape replay - --base-url http://127.0.0.1:8080
