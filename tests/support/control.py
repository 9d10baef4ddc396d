"""Calls to control routes, and answers that show which weights made them."""

import httpx


def control(frontend, path, headers=None, **body):
    return httpx.post(frontend.url + path, json=body, headers=headers, timeout=300)


def load(frontend, name, path, **fields):
    return control(frontend, "/v1/load_lora_adapter", lora_name=name, lora_path=str(path), **fields)


def complete(frontend, model="smol", **fields):
    return control(
        frontend, "/v1/completions", **{"model": model, "prompt": "Hello", "max_tokens": 8, **fields}
    )


def text_of(frontend, model="smol", **fields):
    return complete(frontend, model, **fields).raise_for_status().json()["choices"][0]["text"]


def error_of(reply, status):
    assert reply.status_code == status, reply.text
    return reply.json()["error"]
