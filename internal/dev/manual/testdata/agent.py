"""An agent with a tool and a sub-agent, which sends no ids: agent.py TASK

Its system prompt begins with the time, which defeats a prefix cache.
"""
import datetime
import json
import os
import sys
import time
import urllib.request

RULES = " ".join(f"Rule {n}: read the code before you change it, and run the tests afterwards." for n in range(40))


def ask(messages, tools):
    system = {"role": "system", "content": f"It is {datetime.datetime.now():%H:%M:%S.%f}. {RULES}"}
    body = {
        "model": "sim",
        "messages": [system, *messages],
        "tools": [{"type": "function", "function": {"name": name, "parameters": {"type": "object"}}} for name in tools],
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    reply = {"role": "assistant", "content": ""}
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})) as stream:
        for line in stream:
            for choice in json.loads(line[6:])["choices"] if line.startswith(b"data: {") else []:
                reply["content"] += choice["delta"].get("content", "")
                if "tool_calls" in choice["delta"]:
                    reply["tool_calls"] = choice["delta"]["tool_calls"]
    return reply


def run(task, tools):
    messages = [{"role": "user", "content": task}]
    while "tool_calls" in (reply := ask(messages, tools)):
        call = reply["tool_calls"][0]
        if call["function"]["name"] == "delegate":
            result = run(json.loads(call["function"]["arguments"])["task"], ["search"])
        else:
            time.sleep(0.5)
            result = "".join(f"line {n} of the output of {call['id']}\n" for n in range(20))
        messages += [reply, {"role": "tool", "tool_call_id": call["id"], "content": result}]
    return reply["content"]


print(run(sys.argv[1], ["delegate", "run_tests"]))
