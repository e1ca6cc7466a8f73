"""Selects and tokenizes ShareGPT requests by the rules of vLLM's benchmark.

Usage: sharegpt.py FILE TOKENIZER_FOLDER COUNT
"""

import json
import random
import sys

from tokenizers import Tokenizer

path, folder, count = sys.argv[1:]
tokenizer = Tokenizer.from_file(folder + "/tokenizer.json")
with open(path, encoding="utf-8") as file:
    rows = [row["conversations"] for row in json.load(file) if len(row["conversations"]) >= 2]
random.Random(0).shuffle(rows)

requests = []
for turns in rows:
    prompt, output = (len(tokenizer.encode(turn["value"]).ids) for turn in turns[:2])
    if 4 <= prompt <= 1024 and output >= 4 and prompt + output <= 2048:
        requests.append((turns[0]["value"], prompt, output))
        if len(requests) == int(count):
            break
else:
    sys.exit("too few rows")
