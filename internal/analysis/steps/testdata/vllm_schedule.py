"""Runs made-up loads through vLLM's own scheduler, with no model and on a virtual clock.

    . .ci/tools && HF_HUB_OFFLINE=1 "$TOKENTAPE_TEST_VLLM/bin/python" vllm_schedule.py vllm_schedule.json

A step takes 20 ms, and 1 ms for each token in it.
"""
import json
import random
import sys
from types import SimpleNamespace as Config

import torch
from vllm.sampling_params import SamplingParams
from vllm.utils import sha256
from vllm.v1.core.kv_cache_utils import get_request_block_hasher, init_none_hash
from vllm.v1.core.sched import scheduler
from vllm.v1.kv_cache_interface import FullAttentionSpec, KVCacheConfig, KVCacheGroupSpec
from vllm.v1.outputs import ModelRunnerOutput
from vllm.v1.request import Request

scheduler.compute_encoder_budget = lambda **_: (0, 0)
init_none_hash(sha256)


def new_scheduler(slots, budget, memory, block):
    blocks = memory // block + 1  # one is reserved
    config = Config(
        scheduler_config=Config(max_num_seqs=slots, max_num_batched_tokens=budget, max_model_len=1 << 20, policy="fcfs",
                                long_prefill_token_threshold=0, chunked_prefill_enabled=True),
        cache_config=Config(num_gpu_blocks=blocks, block_size=block, enable_prefix_caching=True),
        parallel_config=Config(data_parallel_rank=0, decode_context_parallel_size=1, pipeline_parallel_size=1),
        model_config=Config(is_encoder_decoder=False),
        lora_config=None, kv_events_config=None, kv_transfer_config=None, speculative_config=None)
    layers = KVCacheGroupSpec(["layer"], FullAttentionSpec(block, 1, 1, torch.float32, False))
    return scheduler.Scheduler(config, KVCacheConfig(blocks, [], [layers]), Config(should_advance=lambda _: False))


def run(name, slots, budget, memory, block, gap):
    dice, engine, rows, at = random.Random(name), new_scheduler(slots, budget, memory, block), [], 0
    for _ in range(60):
        at += int(dice.expovariate(1 / gap))
        system = dice.randrange(4)
        rows.append(dict(at=at, system=system, shared=96 * system, own=dice.randint(1, 200), output=dice.randint(1, 150)))
    now = sent = preempted = 0
    while sent < len(rows) or engine.has_unfinished_requests():
        if not engine.has_unfinished_requests():
            now = max(now, rows[sent]["at"])
        while sent < len(rows) and rows[sent]["at"] <= now:
            row = rows[sent]
            tokens = [1 + row["system"]] * row["shared"] + [10 + sent] * row["own"]
            engine.add_request(Request(str(sent), tokens, SamplingParams(max_tokens=row["output"]), None, None,
                                       block_hasher=get_request_block_hasher(block, sha256)))
            sent += 1
        before = list(engine.running)
        step = engine.schedule()
        preempted += sum(r not in engine.running for r in before)
        now += 20 + step.total_num_scheduled_tokens
        ids, sampled = list(step.num_scheduled_tokens), []
        for i in ids:
            request, row = engine.requests[i], rows[int(i)]
            row.setdefault("cached", request.num_cached_tokens)
            sampled.append([0] if request.num_computed_tokens == request.num_tokens else [])
            if sampled[-1]:
                row.setdefault("first", now)
                row["last"] = now
        engine.update_from_output(step, ModelRunnerOutput(ids, {i: n for n, i in enumerate(ids)}, sampled, None, {}, []))
    return dict(name=name, slots=slots, budget=budget, memory=memory, block=block, preempted=preempted, requests=rows)


cases = [
    run("slots", 4, 64, 100_000, 1, 600),
    run("budget", 64, 24, 100_000, 1, 350),
    run("evicting", 2, 128, 1_300, 1, 1500),
    run("preempting", 64, 128, 1_500, 1, 400),
    run("preempting in blocks", 64, 128, 2_400, 16, 300),
]
with open(sys.argv[1], "w") as out:
    out.write(json.dumps(cases, separators=(",", ":")).replace('{"name"', '\n{"name"') + "\n")
