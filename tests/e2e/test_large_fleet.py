"""More workers than --cache-index-workers, as real processes."""

import itertools

import httpx

from tests.support.processes import wait_until

WORDS = ["river", "mill", "town", "bridge", "field", "forest", "harbour", "market"]


def hits(urls, salt):
    """Of each conversation's second turn, which goes to another frontend than its first."""
    found = []
    for word in WORDS:
        messages = [{"role": "user", "content": f"{word} " * 200}]
        for url in urls:
            body = {"model": "smol", "messages": messages, "max_tokens": 1, "cache_salt": salt}
            reply = httpx.post(f"{url}/v1/chat/completions", json=body, timeout=60).json()
            messages += [reply["choices"][0]["message"], {"role": "user", "content": "Go on"}]
        found.append(reply["usage"]["prompt_tokens_details"]["cached_tokens"] >= 192)
    return found


def test_conversations_find_their_cache_with_no_index_and_the_index_returns_when_the_fleet_shrinks(cluster):
    site = cluster()
    workers = [site.add_worker("--sim-step-ms", 0, wait=False) for _ in range(4)]
    frontends = [site.add_frontend("--cache-index-workers", 3, wait=False) for _ in range(2)]
    for frontend in frontends:
        frontend.wait_for_log("routing by conversation")
    site.wait_for_model()
    assert all(hits([each.url for each in frontends], "large"))

    for worker in workers[2:]:
        worker.terminate()

    prefixes = itertools.count()

    def cached_tokens(prefix, word):
        system = {"role": "system", "content": f"{prefix} " + "rule " * 200}
        opening = {"role": "user", "content": f"{word} {prefix}"}
        body = {"model": "smol", "messages": [system, opening], "max_tokens": 1}
        reply = httpx.post(f"{site.url}/v1/chat/completions", json=body, timeout=60).json()
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    def finds_prefixes_that_other_conversations_left():
        # Each is used only twice, since a busy one is spread. By conversation, half would be missed.
        fresh = list(itertools.islice(prefixes, 20))
        for prefix in fresh:
            cached_tokens(prefix, "river")
        return all(cached_tokens(prefix, "mill") >= 192 for prefix in fresh)

    site.frontend.wait_for_log("following their caches again")
    wait_until(finds_prefixes_that_other_conversations_left, "shared prefixes to be found")
