"""From a body to the job that an engine gets."""

import pytest
from tokenizers import Tokenizer

from tests.support.tokenizers import card_of, small_card, small_tokenizer
from tokenbus_frontend.dialects.ollama.capabilities import capabilities_of
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.model import Model
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.request.validation import validate
from tokenbus_frontend.server.routes import ROUTES

HELLO = [{"role": "user", "content": "hello"}]
MODEL = Model(small_card())


def job_of(path, body, model=MODEL):
    route = next(route for route in ROUTES if path in route.paths and route.method == "POST")
    request = route.parse({"model": "small", **body}).request
    validate(request)
    return Generation(request, model, model.prepare(request), close_ticket=None).tickets[0].job


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"messages": HELLO, "top_p": 0, "temperature": 1.5}),
        ("/v1/completions", {"prompt": "hello", "top_p": 0}),
        ("/v1/messages", {"messages": HELLO, "top_p": 0}),
        ("/api/chat", {"messages": HELLO, "options": {"top_p": 0}}),
        ("/api/generate", {"prompt": "hello", "options": {"top_p": 0}}),
        ("/v2/chat", {"messages": HELLO, "p": 0}),
        ("/inference/v1/generate", {"token_ids": [5], "sampling_params": {"top_p": 0}}),
    ],
)
def test_a_top_p_of_zero_is_greedy(path, body):
    job = job_of(path, body)
    assert (job.temperature, job.top_p) == (0, 1)


@pytest.mark.parametrize("path", ["/v1/completions", "/api/generate"])
@pytest.mark.parametrize(
    "markers", ["<|fim_prefix|> <|fim_suffix|> <|fim_middle|>", "<fim_prefix> <fim_suffix> <fim_middle>"]
)
def test_a_suffix_asks_for_the_middle_in_the_models_own_tokens(path, markers):
    tokenizer = Tokenizer.from_str(small_tokenizer().to_str())
    tokenizer.add_special_tokens(markers.split())
    model, body = Model(card_of(tokenizer)), {"prompt": "a", "suffix": "b"}
    tokens = job_of(path, body, model).prompt_token_ids()
    before, between, after = markers.split()
    assert list(map(tokenizer.id_to_token, tokens)) == [before, "a", between, "b", after]
    assert ("insert" in capabilities_of(model), "insert" in capabilities_of(MODEL)) == (True, False)
    with pytest.raises(ApiError, match="no known tokens") as caught:
        job_of(path, body)
    assert (caught.value.field, caught.value.code) == ("suffix", "unsupported_by_model")


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"best_of": 2, "n": 3}, "n"),
        ({"best_of": 2, "stream": True}, "best_of"),
        ({"best_of": 129}, "best_of"),
        ({"suffix": "b", "echo": True}, "suffix"),
        ({"suffix": "b" * 2**15, "prompt": ["a"] * 2000}, "suffix"),
    ],
)
def test_completion_fields_that_cannot_go_together_are_refused(fields, field):
    with pytest.raises(ApiError) as caught:
        job_of("/v1/completions", {"prompt": "a", **fields})
    assert (caught.value.status, caught.value.field, caught.value.code) == (400, field, None)


def test_a_named_format_with_no_schema_allows_any_object_but_a_misplaced_schema_is_refused():
    def grammar(**named):
        form = {"type": "json_schema", "json_schema": named}
        return job_of("/v1/completions", {"prompt": "a", "response_format": form}).grammar

    assert grammar(name="any").kind == "json_object"
    for misplaced in ({"type": "array"}, {"name": "city", "properties": {"a": {}}}):
        with pytest.raises(ApiError, match="schema` is required"):
            grammar(**misplaced)
