"""Pictures, documents and other servers' items in a conversation, through the real frontend."""

import base64

import httpx
import pytest

from tests.support.documents import data_url, pdf
from tests.support.pictures import b64, chat_turn, noise
from tests.support.processes import DEADLINE_SECONDS
from tokenbus_frontend.media.documents import MOST_DOCUMENTS

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
PICTURE = noise(32, 1)
REPORT = pdf("Sales rose.", "[[[From page two]]]")
NO_IMAGE = "[An image is left out here: you cannot read it.]"
GO_ON = {"role": "user", "content": "Go on"}
ANSWER = {"role": "assistant", "content": "Yes"}


def ask(cluster, path, *turns, model="smol", **fields):
    limit = {"max_output_tokens": 16, "store": False} if path == RESPONSES else {"max_tokens": 16}
    body = {"model": model, "input" if path == RESPONSES else "messages": turns, **limit, **fields}
    return httpx.post(cluster.url + path, json=body, timeout=DEADLINE_SECONDS)


def repairs(response):
    assert response.status_code == 200, response.text
    return response.headers.get("x-tokenbus-repairs")


def prompt_of(cluster, *turns, model="smol"):
    body = {"model": model, "messages": turns}
    tokens = httpx.post(f"{cluster.url}/tokenize", json=body, timeout=DEADLINE_SECONDS).json()["tokens"]
    return httpx.post(f"{cluster.url}/detokenize", json={"model": model, "tokens": tokens}).json()["prompt"]


def user(*parts):
    return {"role": "user", "content": list(parts)}


def block(kind, file):
    return {"type": kind, "source": {"type": "base64", "data": base64.b64encode(file).decode()}}


def in_a_result(*blocks):
    use = {"type": "tool_use", "id": "1", "name": "read", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": list(blocks)}
    return GO_ON, {"role": "assistant", "content": [use]}, user(result)


def file_part(file):
    return {"type": "file", "file": {"file_data": data_url(file), "filename": "report.pdf"}}


def test_a_text_model_refuses_a_picture_once_and_is_then_told_of_it(sim_cluster):
    asking = chat_turn("What is this?", PICTURE)
    assert ask(sim_cluster, CHAT, asking).json()["error"]["code"] == "unsupported_by_model"
    assert repairs(ask(sim_cluster, CHAT, asking, GO_ON)) == "image"
    assert NO_IMAGE in prompt_of(sim_cluster, asking, GO_ON)


def test_anthropics_joined_turns_do_not_make_an_earlier_picture_the_last_message(sim_cluster):
    assert ask(sim_cluster, MESSAGES, GO_ON, user(block("image", PICTURE))).status_code == 400
    assert repairs(ask(sim_cluster, MESSAGES, user(block("image", PICTURE)), GO_ON)) == "image"


def test_a_picture_in_a_tool_result_is_never_refused_and_the_repair_is_counted(sim_cluster):
    def counted():
        lines = httpx.get(f"{sim_cluster.frontend.admin_url}/metrics").text.splitlines()
        [line] = [each for each in lines if "history_repairs_total{" in each and '"image"' in each]
        return float(line.split()[-1])

    before = counted()
    assert "image" in repairs(ask(sim_cluster, MESSAGES, *in_a_result(block("image", PICTURE))))
    assert counted() == before + 1


@pytest.mark.parametrize(
    "url",
    [
        f"data:image/png;base64,{b64(PICTURE[:60])}",
        f"data:image/bmp;base64,{b64(b'BM....')}",
        "data:image/svg+xml,<svg/>",
        "data:image/png;base64,!",
        "https://pictures.invalid/a.png",
    ],
)
def test_a_bad_picture_is_refused_once_and_hides_no_good_one(agent_cluster, url):
    bad, good = user({"type": "image_url", "image_url": {"url": url}}), chat_turn("And this?", PICTURE)
    refusal = ask(agent_cluster, CHAT, good, ANSWER, bad, model="agent")
    assert (refusal.status_code, refusal.json()["error"]["param"]) == (
        400,
        "messages[2].content[0].image_url.url",
    )

    served = ask(agent_cluster, CHAT, good, ANSWER, bad, GO_ON, model="agent", stream=False)
    expected = ask(agent_cluster, CHAT, good, ANSWER, user(NO_IMAGE), GO_ON, model="agent")
    assert (repairs(served), repairs(expected)) == ("image", None)
    assert served.json()["usage"]["prompt_tokens"] == expected.json()["usage"]["prompt_tokens"]


@pytest.mark.parametrize(
    ("path", "turn", "field"),
    [
        (CHAT, user({"type": "video_url"}), "messages[0].content[0].type"),
        (CHAT, user({"type": "input_audio"}), "messages[0].content[0].type"),
        (RESPONSES, user({"type": "input_file", "file_id": "f"}), "input[0].content[0].file_data"),
        (RESPONSES, user({"type": "input_image", "file_id": "f"}), "input[0].content[0].file_id"),
        (MESSAGES, user({"type": "container_upload", "file_id": "f"}), "messages[0].content[0].type"),
        ("/api/chat", GO_ON | {"images": [""]}, "messages[0].images[0]"),
    ],
)
def test_what_no_model_here_reads_is_refused_by_name_once(agent_cluster, path, turn, field):
    options = {"model": "agent", "stream": False, "options": {"num_predict": 1}}
    refusal = ask(agent_cluster, path, turn, **options)
    assert refusal.status_code == 400 and f"`{field}`" in refusal.text
    assert repairs(ask(agent_cluster, path, turn, GO_ON, **options))


def test_the_oldest_pictures_make_room_for_a_new_one(agent_cluster):
    turns = [turn for seed in range(40) for turn in (chat_turn("Look", noise(16, seed)), ANSWER)][:-1]
    assert repairs(ask(agent_cluster, CHAT, *turns, model="agent")) == "image"
    said = prompt_of(agent_cluster, *turns, model="agent").split("<|im_start|>user")[1:]
    is_left_out = [NO_IMAGE in turn for turn in said]
    assert is_left_out == sorted(is_left_out, reverse=True) and is_left_out[0] and not is_left_out[-1]


@pytest.mark.parametrize(
    ("path", "turns"),
    [
        (CHAT, [user(file_part(REPORT))]),
        (RESPONSES, [user({"type": "input_file", "file_data": data_url(REPORT)})]),
        (MESSAGES, [user(block("document", REPORT))]),
        (MESSAGES, in_a_result(block("document", REPORT))),
    ],
)
def test_the_model_reads_a_pdfs_text(agent_cluster, path, turns):
    response = ask(agent_cluster, path, *turns, model="agent")
    assert repairs(response) is None and "From page two" in response.text


def test_pages_are_numbered_and_a_text_file_is_read_too(sim_cluster):
    prompt = prompt_of(sim_cluster, user(file_part(REPORT), file_part("\ufeffnaïve".encode())))
    assert "[File: report.pdf]\n[Page 1]\nSales rose.\n[Page 2]\n" in prompt and "]\nnaïve" in prompt


@pytest.mark.parametrize(
    "file", [pdf(""), REPORT[:200], b"PK\x03\x04\x00\x00"], ids=["scanned", "cut", "zip"]
)
def test_a_document_with_no_text_is_refused_once(sim_cluster, file):
    error = ask(sim_cluster, CHAT, user(file_part(file))).json()["error"]
    assert (error["code"], error["param"]) == ("invalid_document", "messages[0].content[0].file.file_data")
    assert repairs(ask(sim_cluster, CHAT, user(file_part(file)), GO_ON)) == "document"


def test_a_pdf_longer_than_the_context_is_cut_and_the_model_is_told(sim_cluster):
    long = user(file_part(pdf(*["The quick brown fox jumps over the lazy dog. " * 2] * 1000)))
    assert repairs(ask(sim_cluster, CHAT, long)) == "document"
    assert "[The rest of the document is left out" in prompt_of(sim_cluster, long)


def test_only_the_latest_documents_are_read(sim_cluster):
    turns = [user(file_part(b"Note %d." % number)) for number in range(MOST_DOCUMENTS + 1)]
    prompt = prompt_of(sim_cluster, *turns)
    assert "Note 0." not in prompt and "Note 1." in prompt


@pytest.mark.parametrize(
    "item",
    [
        {"type": "tool_search_call", "call_id": "1", "execution": "client", "arguments": {"q": "[[[Seen]]]"}},
        {"type": "tool_search_output", "call_id": "1", "tools": [{"type": "function", "name": "[[[Seen]]]"}]},
        {
            "type": "additional_tools",
            "role": "developer",
            "tools": [{"type": "function", "name": "[[[Seen]]]"}],
        },
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"query": "[[[Seen]]]"}},
        {"type": "agent_message", "author": "a", "content": [{"type": "input_text", "text": "[[[Seen]]]"}]},
        {"type": "shell_call_output", "call_id": "1", "output": [{"stdout": "[[[Seen]]]", "stderr": ""}]},
    ],
    ids=lambda item: item["type"],
)
def test_the_model_is_shown_what_an_item_of_another_kind_says(agent_cluster, item):
    response = ask(agent_cluster, RESPONSES, GO_ON, item, model="agent", store=True)
    assert response.json()["output"][0]["content"][0]["text"] == "Seen"
    later = ask(agent_cluster, RESPONSES, GO_ON, model="agent", previous_response_id=response.json()["id"])
    assert later.status_code == 200


def test_tools_that_only_history_brings_do_not_stop_a_model_that_takes_none(sim_cluster):
    tools = [{"type": "function", "name": "weather"}]
    assert repairs(ask(sim_cluster, RESPONSES, {"type": "additional_tools", "tools": tools}, GO_ON)) == "item"
    assert ask(sim_cluster, RESPONSES, GO_ON, tools=tools).json()["error"]["param"] == "tools"


def test_the_model_is_shown_a_tool_addition(agent_cluster):
    addition = {"type": "tool_addition", "tool": {"type": "tool_reference", "name": "[[[Seen]]]"}}
    response = ask(agent_cluster, MESSAGES, GO_ON, {"role": "system", "content": [addition]}, model="agent")
    assert (repairs(response), response.json()["content"][0]["text"]) == ("item", "Seen")


def test_a_conversation_past_the_context_can_still_be_compacted_on_anthropics_api(sim_cluster):
    turns = [{"role": "user", "content": "word " * 20_000}, ANSWER, GO_ON]
    assert ask(sim_cluster, MESSAGES, *turns).status_code == 400
    assert repairs(ask(sim_cluster, MESSAGES, *turns, compaction={"type": "summarize"})) == "truncation"


def test_a_thinking_part_on_chat_is_reasoning(agent_cluster):
    thought = {
        "role": "assistant",
        "content": [{"type": "thinking", "thinking": "Hm"}, {"type": "text", "text": "Yes"}],
    }
    assert "<think>Hm</think>Yes" in prompt_of(agent_cluster, GO_ON, thought, GO_ON, model="agent")
