"""Prints a trace of two tenants: "support" chats, and "legal" sends a long contract now and then.

    traffic.py SECONDS CHATS_A_SECOND [--no-caps]
"""
import json
import random
import sys

seconds, rate, capped = float(sys.argv[1]), float(sys.argv[2]), "--no-caps" not in sys.argv
random.seed(1)
NOTES = ["The parcel left the depot.", "The address was changed.", "A refund was asked for.", "The invoice is unpaid."]
CLAUSE = "The supplier shall deliver the goods within thirty days. "

requests = []
at = 0
while at < seconds:
    notes = " ".join(random.choices(NOTES, k=random.randint(20, 100)))
    requests.append((at, "support", f"Ticket {len(requests)}. {notes} Where is my order?", random.randint(20, 80)))
    at += random.expovariate(rate)
for at in range(8, int(seconds), 12):
    requests.append((at, "legal", f"Summarise contract {at}. {CLAUSE * 900}", 20))

print(json.dumps({"tokentape_trace": 1}))
for number, (at, tenant, prompt, cap) in enumerate(sorted(requests)):
    body = {"model": "sim", "messages": [{"role": "user", "content": prompt}], "stream": True, "stream_options": {"include_usage": True}}
    if capped:
        body["max_tokens"] = cap
    headers = [["Content-Type", "application/json"], ["X-Tenant", tenant], ["X-Request-Id", f"req-{number}"]]
    print(json.dumps({"at": round(at, 3), "target": "/v1/chat/completions", "headers": headers, "body": json.dumps(body)}))
print(json.dumps({"end": True}))
