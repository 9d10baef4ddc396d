"""Both stacks stay loaded on the same engine settings, and take turns under the same load."""

import argparse
import asyncio
import os
import random
import statistics
import sys
import time

import httpx
import orjson

from tests.support.cluster import VLLM_DEADLINE_SECONDS, Cluster
from tests.support.hub import download_model
from tests.support.processes import free_port, try_get

TARGET = 0.98
STREAMS, PROMPT_WORDS, TOKENS = 32, 32, 48
ENGINE_ARGUMENTS = (
    *("--dtype", "float32", "--enforce-eager"),
    *("--max-model-len", "2048", "--kv-cache-memory-bytes", str(2**30)),
)
# What a tokenbus worker chooses by itself on a CPU.
ENGINE_VARIABLES = {
    "HF_HUB_OFFLINE": "1",
    "OMP_WAIT_POLICY": "PASSIVE",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
}


def start(cluster: Cluster) -> dict[str, str]:
    port = free_port()
    server = cluster.spawn(
        *("vllm-server", sys.executable, "-m", "vllm.entrypoints.openai.api_server", *ENGINE_ARGUMENTS),
        *("--model", download_model(), "--served-model-name", "smol", "--host", "127.0.0.1", "--port", port),
        url=f"http://127.0.0.1:{port}",
        env=ENGINE_VARIABLES,
    )
    cluster.add_worker(*ENGINE_ARGUMENTS, engine="vllm", env=ENGINE_VARIABLES)
    cluster.add_frontend()
    cluster.wait_for_model("smol")
    server.wait_until(lambda: try_get(f"{server.url}/health"), "vLLM's server", VLLM_DEADLINE_SECONDS)
    return {"tokenbus": cluster.url, "vllm": server.url}


async def stream(client: httpx.AsyncClient, prompt: str) -> int:
    body = {
        "model": "smol",
        "messages": [{"role": "user", "content": prompt}],
        "max_tokens": TOKENS,
        "temperature": 0,
        "ignore_eos": True,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    response = (await client.post("/v1/chat/completions", json=body)).raise_for_status()
    last_chunk = response.text.split("data: ")[-2]
    return int(orjson.loads(last_chunk)["usage"]["completion_tokens"])


async def tokens_per_second(url: str, seed: int) -> float:
    pick = random.Random(seed).choices
    words = ["sea", "road", "light", "stone", "green", "house", "seven", "river"]
    prompts = [" ".join(pick(words, k=PROMPT_WORDS)) for _ in range(STREAMS)]
    async with httpx.AsyncClient(base_url=url, timeout=600, trust_env=False) as client:
        began = time.perf_counter()
        counts = await asyncio.gather(*(stream(client, prompt) for prompt in prompts))
        return sum(counts) / (time.perf_counter() - began)


def main() -> int:
    parser = argparse.ArgumentParser(prog="make bench-engine", description=__doc__)
    parser.add_argument("--rounds", type=int, default=24)
    rounds, ratios = parser.parse_args().rounds, []
    with Cluster() as cluster:
        urls = start(cluster)
        for number in range(rounds + 1):
            turns = sorted(urls, reverse=number % 2 == 1)
            rates = {name: asyncio.run(tokens_per_second(urls[name], number)) for name in turns}
            # Round 0 warms both up.
            if number:
                ratios.append(rates["tokenbus"] / rates["vllm"])
                print(f"tokens/s: tokenbus {rates['tokenbus']:.1f}, vLLM's server {rates['vllm']:.1f}")
    ratio = statistics.median(ratios)
    print(f"Median ratio {ratio:.3f}, from {min(ratios):.3f} to {max(ratios):.3f}; the target is {TARGET}.")
    print(f"Load average {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores.")
    return int(ratio < TARGET)


sys.exit(main())
