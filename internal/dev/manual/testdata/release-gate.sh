# shellcheck shell=bash
. "$CHECKOUT/internal/dev/manual/testdata/engines.sh"

# The candidate starts its answers later and ends them sooner.
sim 8000 --ttft 100ms --itl 5ms --output-len 32
sim 8001 --ttft 300ms --itl 5ms --output-len 12

serve tokentape proxy --upstream http://127.0.0.1:8000
python3 "$testdata/traffic.py" 3 20 --no-caps | tokentape replay - --base-url http://127.0.0.1:8080 >/dev/null
kill $!
wait $!
