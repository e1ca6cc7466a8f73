"""An aiohttp client that reads streams the way vLLM's benchmark does: whatever
bytes have come, split at blank lines, each event parsed and then stamped.

Usage: client.py URL BATCH_FILE SECONDS_BETWEEN_STARTS. Prints an observation a line.
"""

import asyncio
import json
import resource
import sys
import time

import aiohttp


async def watch(session, url, body, due, sent):
    chunks, text, pending = [], "", ""
    async with session.post(url, json=body) as reply:
        reply.raise_for_status()
        async for piece in reply.content.iter_any():
            *events, pending = (pending + piece.decode()).split("\n\n")
            for event in events:
                data = event.strip().removeprefix("data: ")
                if data != "[DONE]":
                    text += json.loads(data)["choices"][0]["delta"]["content"]
                    chunks.append(time.time_ns())
    return {"due": due, "sent": sent, "chunks": chunks, "text": text}


async def main(url, batch, spacing):
    with open(batch) as rows:
        bodies = [json.loads(row)["body"] for row in rows]
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        tasks, began = [], time.time_ns()
        for i, body in enumerate(bodies):
            due = began + round(i * float(spacing) * 1e9)
            if due > time.time_ns():
                await asyncio.sleep((due - time.time_ns()) / 1e9)
            tasks.append(asyncio.create_task(watch(session, url, body, due, time.time_ns())))
        for observation in await asyncio.gather(*tasks):
            print(json.dumps(observation))


_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
asyncio.run(main(*sys.argv[1:]))
