"""Prints sentences of real text, copies with planted errors, and what
transformers' English normalizer makes of both, as JSON.

Usage: english.py FILE.json|FILE.jsonl...
"""
import importlib.util
import json
import pathlib
import random
import re
import sys

# Importing the package would load torch.
package = pathlib.Path(importlib.util.find_spec("transformers").origin).parent
spec = importlib.util.spec_from_file_location("reference", package / "models/whisper/english_normalizer.py")
reference = importlib.util.module_from_spec(spec)
spec.loader.exec_module(reference)

SPELLINGS = {"colour": "color", "centre": "center", "organise": "organize", "behaviour": "behavior"}
PLANTED = """um|uh|[noise]|(laughs)|<unk>|Mr.|Dr.|won't|it's been|they'd|gonna|colour|color|centre|$25|twenty five dollars
nineteen ninety|1990|1.5|one point five|15|a hundred and one|3rd|twenty-first|50%|fifty per cent|café|two and a half""".replace("\n", "|").split("|")
normalize = reference.EnglishTextNormalizer(SPELLINGS)
rng = random.Random(1)


def mishear(sentence):
    words = sentence.split()
    heard = []
    for word in words:
        roll = rng.random()
        if roll > 0.06:
            heard.append(word)
        if 0.03 < roll < 0.09:
            heard.append(rng.choice(rng.choice([words, PLANTED])))
    return " ".join(heard)


def distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        above, row = row, [i]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def case(text, heard):
    a, b = normalize(text).split(), normalize(heard).split()
    return {"Text": text, "Heard": heard, "TextWords": a, "HeardWords": b, "Edits": distance(a, b)}


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for member in value.values() if isinstance(value, dict) else value:
            yield from strings(member)


turns = []
for name in sys.argv[1:]:
    with open(name, encoding="utf-8") as file:
        turns += strings([json.loads(line) for line in file] if name.endswith(".jsonl") else json.load(file))
sentences = sorted({s for turn in turns for s in re.split(r"(?<=[.?!])\s+|\n", turn) if 4 <= len(s.split()) <= 40})
real = [case(s, mishear(s)) for s in sentences]
assert len(real) > 2000, len(real)

# Prose has few spoken numbers, so these are drawn from the words that make them.
everyday = "oh zero one two five ten twelve twenty ninety hundred thousand million and point dollars cents 0 7 20 1.5 0.05 $3 $0.50 cats".split()
pools = [everyday, everyday, sorted(normalize.standardize_numbers.words)]
spoken = [" ".join(rng.choice(rng.choice(pools)) for _ in range(rng.randint(1, 7))) for _ in range(4000)]
json.dump({"Spellings": SPELLINGS, "Real": real, "Numbers": [case(a, b) for a, b in zip(spoken[::2], spoken[1::2])]}, sys.stdout)
