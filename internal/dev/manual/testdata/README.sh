# shellcheck shell=bash
. "$CHECKOUT/internal/dev/manual/testdata/engines.sh"

# The go commands run in a stand-in for a clone. "go test" would run this test again,
# and is left to .ci/run.
mkdir clone
ln -s "$CHECKOUT"/{go.mod,go.sum,capture,cmd,datasets,internal,proxy,replay} clone
go() { [ "$1" = test ] || GOBIN=$PWD/bin command go -C clone "$@"; }

# Replays run at ten times the recorded speed, or the README would take ten minutes.
tokentape() {
	if [ "$1 $2" = "replay peak.jsonl" ]; then set -- "$@" --speed 10; fi
	command tokentape "$@"
}

cp -R "$testdata/capture" .
mkdir clips
espeak-ng -w clips/order.wav 'Where is my order?'
echo 'Where is my order?' >clips/order.txt

# The candidate is much faster, so that it passes the gate on a busy machine too.
sim 8000 --ttft 1s --itl 2ms
sim 8001 --ttft 10ms --itl 2ms
