# shellcheck shell=bash
. "$CHECKOUT/internal/dev/manual/testdata/engines.sh"

mkdir clips
while read -r name text; do
	echo "$text" >"clips/$name.txt"
	espeak-ng -v en-us -s 130 --stdout "$text" | ffmpeg -loglevel error -i - -ar 16000 "clips/$name.wav"
done <<'CLIPS'
address Please change my address.
invoice Send me the last invoice.
order Where is my order?
parcel The parcel never arrived.
refund I would like a refund.
ticket Open a new ticket for me.
CLIPS
cat clips/*.txt >lines.txt

# A grammar of just these words keeps the recogniser quick.
words=$(tr -cs 'A-Za-z' '\n' <lines.txt | tr 'A-Z' 'a-z' | sort -u | paste -sd '|')
echo "#JSGF V1.0; grammar clips; public <words> = ($words)+;" >words.jsgf
serve python3 "$testdata/recogniser.py" -jsgf words.jsgf

# Each word is 250 ms of sound, so this one speaks more slowly than it is heard.
sim 8001 --ttft 120ms --itl 350ms
