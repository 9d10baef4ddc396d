"""The whole stack on real vLLM, through the openai SDK."""

import json
import math
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import openai
import pytest

from tests.support.cluster import TOKENBUS
from tests.support.hub import download_model
from tests.support.processes import wait_until

# The SDK marks the completions API as deprecated.
pytestmark = [pytest.mark.vllm, pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")]

EOS = 2
FRANCE = [{"role": "user", "content": "What is the capital of France?"}]
PARIS = "The capital of France is Paris."
CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Paris", "Rome"]}, "large": {"type": "boolean"}},
    "required": ["city", "large"],
    "additionalProperties": False,
}


@pytest.fixture(scope="module")
def client(vllm_cluster):
    with openai.OpenAI(base_url=f"{vllm_cluster.url}/v1", api_key="none", max_retries=0) as client:
        yield client


def chat(client, **fields):
    fields = {"temperature": 0, "max_tokens": 30, "return_token_ids": True, **fields}
    return client.chat.completions.create(model="smol", messages=FRANCE, extra_body=fields)


def complete(client, prompt, **fields):
    fields = {"temperature": 0, "max_tokens": 8, "return_token_ids": True, **fields}
    return client.completions.create(model="smol", prompt=prompt, extra_body=fields)


def ids(reply):
    return reply.choices[0].token_ids


def text(reply):
    return reply.choices[0].message.content


def test_the_capital_of_france_is_paris_streamed_or_not(client):
    reply = chat(client)
    assert (text(reply), reply.choices[0].finish_reason, ids(reply)[-1]) == (PARIS, "stop", EOS)
    assert reply.usage.completion_tokens == len(ids(reply))
    chunks = client.chat.completions.create(model="smol", messages=FRANCE, temperature=0, stream=True)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == PARIS


def test_greedy_tokens_and_logprobs_equal_those_of_transformers(client):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    reply = chat(client, logprobs=True, top_logprobs=5)
    tokenizer = AutoTokenizer.from_pretrained(download_model())
    model = AutoModelForCausalLM.from_pretrained(download_model(), dtype=torch.float32)
    prompt = tokenizer.apply_chat_template(FRANCE, add_generation_prompt=True)["input_ids"]
    with torch.no_grad():
        logits = model(torch.tensor([prompt + ids(reply)[:-1]])).logits[0, len(prompt) - 1 :]
    best = logits.log_softmax(-1).topk(5)

    assert reply.prompt_token_ids == prompt
    assert ids(reply) == best.indices[:, 0].tolist()
    entries = reply.choices[0].logprobs.content
    for entry, top_ids, top_logprobs in zip(entries, best.indices, best.values.tolist(), strict=True):
        assert entry.logprob == pytest.approx(top_logprobs[0], abs=1e-3)
        assert [other.logprob for other in entry.top_logprobs] == pytest.approx(top_logprobs, abs=1e-3)
        assert [other.token for other in entry.top_logprobs] == [tokenizer.decode([i]) for i in top_ids]


def test_echo_with_max_tokens_zero_scores_the_prompt(client):
    reply = complete(client, "Snow is cold", echo=True, max_tokens=0, logprobs=1)
    first, *others = reply.choices[0].logprobs.token_logprobs
    assert (reply.choices[0].text, reply.usage.completion_tokens, first) == ("Snow is cold", 0, None)
    assert others == pytest.approx([-4.848, -9.302], abs=2e-3)


def test_echo_with_top_k_one_has_finite_logprobs(client):
    choice = complete(client, "Snow is cold", echo=True, logprobs=1, top_k=1, temperature=1).choices[0]
    assert len(choice.logprobs.token_logprobs) == 3 + 8
    assert all(math.isfinite(value) and value >= -9999 for value in choice.logprobs.token_logprobs[1:])
    assert choice.text == complete(client, "Snow is cold", echo=True).choices[0].text


def test_answers_follow_a_json_schema(client):
    response_format = {"type": "json_schema", "json_schema": {"name": "city", "schema": CITY}}
    jsonschema.validate(json.loads(text(chat(client, response_format=response_format, max_tokens=60))), CITY)
    compact = text(chat(client, structured_outputs={"json": CITY, "disable_any_whitespace": True}))
    assert re.fullmatch(r'\{"city":"(Paris|Rome)","large":(true|false)\}', compact)
    assert text(chat(client, response_format={"type": "json_object"}, max_tokens=2)).startswith("{")


@pytest.mark.parametrize(
    ("constraint", "pattern"),
    [
        ({"regex": r"[0-9]{3}-[a-c]"}, r"[0-9]{3}-[a-c]"),
        ({"choice": ["Lyon", "Nice"]}, "Lyon|Nice"),
        ({"grammar": 'root ::= "x" ("y" | "z")'}, "x[yz]"),
    ],
)
def test_answers_follow_a_regex_a_choice_or_a_grammar(client, constraint, pattern):
    assert re.fullmatch(pattern, text(chat(client, structured_outputs=constraint)))


def test_a_schema_that_xgrammar_cannot_enforce_is_served_between_structural_tags(client):
    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "Lyon"}}
    for schema in ({"type": "integer"}, {"type": "number"}):
        assert text(chat(client, structured_outputs={"structural_tag": json.dumps(tag)})) == "Lyon"
        schema |= {"multipleOf": 137, "minimum": 1, "maximum": 999}
        # This model's chat may reason, which would put the schema inside a structural tag.
        reply = complete(client, "A number:", structured_outputs={"json": schema})
        assert float(reply.choices[0].text) % 137 == 0


def test_refused_requests_get_400_and_harm_no_other(client):
    refused = [
        {"structured_outputs": {"regex": "("}},
        {"structured_outputs": {"grammar": "root ::= missing"}},
        {"structured_outputs": {"json": {"type": "unheard-of"}}},
        {"structured_outputs": {"json": {"enum": []}}},
        {"structured_outputs": {"choice": ["a"]}, "min_tokens": 9},
        {"structured_outputs": {"choice": ["a"]}, "ignore_eos": True},
        {"logit_bias": {"49152": 1}},
        {"logit_bias": dict.fromkeys(map(str, range(1025)), 1)},
        {"stop_token_ids": [49152]},
    ]
    with ThreadPoolExecutor() as pool:
        bystander = pool.submit(chat, client)
        for fields in refused:
            with pytest.raises(openai.BadRequestError):
                chat(client, **fields)
        assert text(bystander.result()) == PARIS


def test_extreme_sampling_values_do_not_crash_the_engine(client):
    greedy = ids(complete(client, "Snow is", max_tokens=3))
    for fields in [{"temperature": 1e-300}, {"top_p": 1e-300}, {"min_p": 1}]:
        assert ids(complete(client, "Snow is", max_tokens=3, **{"temperature": 1, **fields})) == greedy
    for fields in [{"seed": 2**63 - 1}, {"seed": -(2**63)}, {"top_k": 10**9}, {"repetition_penalty": 0.01}]:
        assert len(ids(complete(client, "Snow is", max_tokens=3, min_tokens=3, temperature=1, **fields))) == 3


def test_a_seed_repeats_every_choice_and_choices_differ(client):
    def sample(seed):
        reply = complete(client, "My favourite word is", temperature=1.5, n=3, seed=seed)
        return [tuple(choice.token_ids) for choice in reply.choices]

    first = sample(0)
    assert len(set(first)) == 3
    assert first == sample(0) != sample(7)


def test_logit_bias_forces_and_bans_a_token(client):
    assert ids(chat(client, logit_bias={"1000": 100}, max_tokens=3)) == [1000] * 3
    [favourite] = ids(chat(client, max_tokens=1))
    assert ids(chat(client, logit_bias={str(favourite): -100}, max_tokens=1)) != [favourite]


def test_min_tokens_ignore_eos_and_stop_token_ids_decide_the_end(client):
    plain = ids(chat(client))
    longer = len(plain) + 2
    held = ids(chat(client, min_tokens=longer, max_tokens=longer))
    assert (len(held), EOS in held) == (longer, False)
    ignoring = ids(chat(client, ignore_eos=True, max_tokens=longer))
    assert (len(ignoring), ignoring[: len(plain)]) == (longer, plain)
    stopped = chat(client, stop_token_ids=[plain[2]])
    assert (ids(stopped), stopped.choices[0].finish_reason) == (plain[:3], "stop")


@pytest.mark.parametrize("penalty", ["presence_penalty", "frequency_penalty", "repetition_penalty"])
def test_a_negative_penalty_makes_the_model_repeat_itself(client, penalty):
    def distinct_tokens(**fields):
        return len(set(ids(complete(client, "Snow is cold", max_tokens=16, **fields))))

    assert distinct_tokens(**{penalty: 0.3 if penalty == "repetition_penalty" else -2}) < distinct_tokens()


def test_cached_tokens_are_reported_and_a_salt_keeps_caches_apart(client):
    replies = [complete(client, list(range(1000, 1140)), max_tokens=1, cache_salt=salt) for salt in "aab"]
    assert [reply.usage.prompt_tokens_details.cached_tokens for reply in replies] == [0, 128, 0]


def test_a_hang_up_frees_the_worker(client, vllm_cluster):
    def running():
        status = subprocess.check_output([*TOKENBUS, "status", "--nats", vllm_cluster.nats_url, "--json"])
        return json.loads(status)["workers"][0]["running"]

    with client.completions.create(
        model="smol", prompt="Once", max_tokens=2000, stream=True, extra_body={"ignore_eos": True}
    ) as stream:
        next(stream)
        wait_until(lambda: running() == 1, "the job to be reported")
    wait_until(lambda: running() == 0, "the job to end", timeout=30)
    assert text(chat(client)) == PARIS


def test_bad_words_and_allowed_tokens_bind_the_sampler(client):
    assert "Paris" not in text(chat(client, bad_words=["Paris"]))
    answer = text(chat(client, bad_words=["capital of"]))
    assert answer.startswith("The capital") and "capital of" not in answer
    assert set(ids(chat(client, allowed_token_ids=[300, 301], max_tokens=4))) <= {300, 301}


def test_prompt_logprobs_are_the_echos_and_rank_every_token(client):
    prompt = "The capital of France is cheese"
    [choice] = complete(client, prompt, echo=True, logprobs=0, prompt_logprobs=0, max_tokens=0).choices
    scored = [entry for position in choice.prompt_logprobs[1:] for entry in position.values()]
    assert [entry["logprob"] for entry in scored] == choice.logprobs.token_logprobs[1:]
    assert (scored[1]["rank"], scored[-1]["decoded_token"]) == (1, " cheese") and scored[-1]["rank"] > 20


def test_listed_tokens_are_scored_and_the_rest_of_the_batch_keeps_its_alternatives(client):
    def alternatives(max_tokens, **fields):
        fields |= {"logprobs": 3, "return_tokens_as_token_ids": True, "ignore_eos": True}
        reply = complete(client, "Once upon a time", max_tokens=max_tokens, **fields)
        return reply.choices[0].logprobs.top_logprobs

    alone = alternatives(12)
    best, _, third = alone[0]
    with ThreadPoolExecutor(1) as pool:
        listing = pool.submit(alternatives, 24, logprob_token_ids=[7, int(third.removeprefix("token_id:"))])
        beside = alternatives(12)
    first = listing.result()[0]
    assert list(first) == [best, third, "token_id:7"]
    assert first[third] == pytest.approx(alone[0][third], abs=1e-3)
    assert list(map(set, beside)) == list(map(set, alone))
