"""The served OpenAPI description tells the truth: its examples work, and replies fit its schemas."""

import httpx
import jsonschema
import pytest

from tests.support import tool_model
from tests.support.adapters import write_adapter, write_sim_checkpoint
from tests.support.described import EXTRAS, busy, example_of, operation_of, route_name, template_of
from tests.support.every_route import carrying
from tests.support.work import CHAT, chat_line, jsonl
from tokenbus_frontend.pipeline.dialect import GeneratingRoute
from tokenbus_frontend.server.routes import ROUTES

GENERATING = [route for route in ROUTES if isinstance(route, GeneratingRoute)]
CONTROL = [route for route in ROUTES if route.about.summary.startswith("Control:")]


@pytest.fixture(scope="module")
def client(agent_cluster):
    with httpx.Client(base_url=agent_cluster.url, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def document(client):
    """Closed, so that a member of a reply that it does not mention is a failure."""
    document = client.get("/openapi.json").json()
    for schema in document["components"]["schemas"].values():
        schema["additionalProperties"] = False
    return document


def check(document, operation, response, status):
    assert response.status_code == status, response.text
    media_type = response.headers["content-type"].partition(";")[0]
    schema = operation["responses"]["200" if status == 200 else "4XX"]["content"][media_type]["schema"]
    if media_type == "application/json":
        jsonschema.Draft202012Validator({**schema, "components": document["components"]}).validate(
            response.json()
        )


def made_for(client, path):
    """The id of something that the path can name."""
    if "/responses" in path:
        body = {"model": "m", "input": tool_model.script("Hi"), "background": path.endswith("/cancel")}
        return client.post("/v1/responses", json=body).json()["id"]
    # Enough that it cannot end before it is cancelled.
    lines = jsonl(map(chat_line, range(2000 if path.endswith("/cancel") else 1)))
    file = client.post("/v1/files", files={"file": lines}, data={"purpose": "batch"}).json()["id"]
    if "/files" in path:
        return file
    return client.post("/v1/batches", json={"input_file_id": file, "endpoint": CHAT}).json()["id"]


@pytest.mark.parametrize("route", [each for each in ROUTES if each not in CONTROL], ids=route_name)
def test_every_example_works_as_it_is_served(client, document, route):
    for path in route.paths:
        operation = operation_of(document, route, path)
        values = {each["name"]: each.get("example", "x") for each in operation.get("parameters", [])}
        if "id" in values:
            values["id"] = made_for(client, path)
        url = template_of(route, path).format(**values)
        query = {"model": values["model"]} if route.about.query and "model" in values else None
        if "input_file_id" in (example := example_of(operation) or {}):
            example["input_file_id"] = made_for(client, "/files")
        response = client.request(route.method, url, params=query, **carrying(example or None))
        check(document, operation, response, 200 if "200" in operation["responses"] else 400)


def test_the_examples_of_control_routes_work_in_turn_with_real_paths(cluster, document, tmp_path):
    own = cluster()
    own.add_worker("--enable-lora", "--served-model-name", "agent", wait=False)
    own.add_frontend("--enable-control")
    own.wait_for_model("agent")
    paths = {
        "lora_path": write_adapter(tmp_path / "adapter", 0),
        "weights_path": write_sim_checkpoint(tmp_path / "weights", 0),
    }
    assert CONTROL
    for route in CONTROL:
        operation = operation_of(document, route)
        body = {field: paths.get(field, value) for field, value in (example_of(operation) or {}).items()}
        check(
            document,
            operation,
            httpx.request(route.method, own.url + route.paths[0], json=body, timeout=60),
            200,
        )


@pytest.mark.parametrize("route", GENERATING, ids=route_name)
def test_full_replies_streams_and_errors_are_as_described(client, document, route):
    path, operation = route.paths[0], operation_of(document, route)
    example = example_of(operation)
    assert route.about.reply, "name the type of its reply"
    check(document, operation, client.post(path, **carrying(busy(example) | EXTRAS.get(path, {}))), 200)
    stream = client.post(path, **carrying(example | {"stream": True}))
    assert stream.headers["content-type"].startswith(route.about.stream_media_type or "application/json")
    check(document, operation, stream, 200)
    mistyped = {"stream": "yes"} if route.about.stream_media_type else {"model": 1}
    check(document, operation, client.post(path, **carrying(example | mistyped)), 400)
    check(document, operation, client.post(path, **carrying(example | {"model": "absent"})), 404)


@pytest.mark.parametrize("path", ["/health", "/ready"])
def test_the_probes_are_described_as_open(client, document, path):
    assert (document["paths"][path]["get"]["security"], client.get(path).status_code) == ([], 200)
