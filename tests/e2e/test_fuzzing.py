"""schemathesis finds no 5xx, and no stream that fails after its 200.

For a longer search: FUZZ_SEED=2 FUZZ_CASES=1000 pytest tests/e2e/test_fuzzing.py
"""

import copy
import itertools
import os
import re
from collections import Counter

import hypothesis
import pytest
import requests
import schemathesis
from hypothesis import strategies as st
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from tests.support import odd_values
from tests.support.described import EXTRAS, busy, example_of, operation_of, route_name, template_of
from tests.support.every_route import objects_in
from tokenbus_frontend.pipeline.dialect import GeneratingRoute
from tokenbus_frontend.server.routes import ROUTES

SEED = int(os.environ.get("FUZZ_SEED", 1))
CASES = int(os.environ.get("FUZZ_CASES", 40))
CHECKS = [not_a_server_error, content_type_conformance, response_schema_conformance]
LENGTH_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict")
MOST_TOKENS = 32


@pytest.fixture(scope="module")
def schema(agent_cluster):
    return schemathesis.openapi.from_url(f"{agent_cluster.url}/openapi.json")


class Caller:
    """Sends a case, and then again without each field that is refused, until the rest is served."""

    def __init__(self, route, example, session):
        # By whether the reply was a stream.
        self.generated = Counter()
        self._route = route
        self._example = example
        self._session = session

    def send(self, case):
        while True:
            if self._example and isinstance(case.body, dict):
                case.body = self._runnable(case.body)
            response = case.call(session=self._session, timeout=120)
            case.validate_response(response, checks=CHECKS)
            if response.status_code != 200:
                blamed = re.findall(r"`(\w+)", response.text)
            elif not isinstance(self._route, GeneratingRoute):
                return
            elif _only_loads(objects := objects_in(response.text)):
                blamed = ["messages", "prompt"]
            else:
                assert not any(map(_is_failure, objects)), response.text
                self.generated[not response.headers["content-type"][0].startswith("application/json")] += 1
                return
            if not self._reset_one(case, blamed):
                return

    def _runnable(self, body):
        body = {**body, "model": self._example.get("model")}
        _fill_lengths(body, self._example)
        return body

    def _reset_one(self, case, fields):
        if not (self._example and isinstance(case.body, dict)):
            return False
        for field in fields:
            if case.body.get(field) != (usual := self._example.get(field)):
                case.body = {**case.body, field: copy.deepcopy(usual)}
                return True
        return False


def _only_loads(objects):
    """Ollama's answer to an empty prompt."""
    return any(each.get("done_reason") in ("load", "unload") for each in objects)


def _is_failure(event):
    return bool(event.get("error") or (event.get("type") == "message-end" and "error" in event["delta"]))


def _fill_lengths(body, example):
    """Bound the output in the places where the example does, and in any other that is given."""
    for key, usual in example.items():
        if key in LENGTH_FIELDS and body.get(key) in (None, []):
            body[key] = usual
        elif isinstance(usual, dict) and isinstance(given := body.get(key) or {}, dict):
            body[key] = dict(given)
            _fill_lengths(body[key], usual)
    for key in body.keys() & LENGTH_FIELDS:
        if type(body[key]) in (int, float) and not 0 <= body[key] <= MOST_TOKENS:
            body[key] = MOST_TOKENS


def _make_odd(data, case, stored_id):
    for values in (case.body, case.query):
        for _ in range(data.draw(st.integers(0, 3))):
            if places := list(odd_values.places_in(values)):
                container, key = places[data.draw(st.integers(0, len(places) - 1))]
                container[key] = copy.deepcopy(data.draw(odd_values.like(container[key])))
    if "id" in (case.path_parameters or {}) and data.draw(st.booleans()):
        case.path_parameters["id"] = stored_id


def _searches():
    for route in ROUTES:
        takes_input = route.about.body or route.about.query or "{" in route.paths[0]
        for mode in GenerationMode if takes_input else [GenerationMode.POSITIVE]:
            yield pytest.param(route, mode, id=f"{route_name(route)} {mode.value}")


@pytest.mark.parametrize(("route", "mode"), list(_searches()))
def test_schemathesis_finds_no_server_error(agent_cluster, schema, route, mode):
    operation = schema[template_of(route)][route.method]
    example = busy(example_of(operation_of(schema.raw_schema, route)))
    streams = itertools.cycle([True, False])
    logged = [len(process.log) for process in agent_cluster.processes]

    with requests.Session() as session:
        caller = Caller(route, example, session)
        body = {"model": "agent", "input": "Hi", "max_output_tokens": 2}
        stored_id = session.post(f"{agent_cluster.url}/v1/responses", json=body).json()["id"]

        @hypothesis.seed(SEED)
        @hypothesis.settings(
            max_examples=CASES,
            database=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(operation.as_strategy(generation_mode=mode), st.data())
        def fuzz(case, data):
            if example and isinstance(case.body, dict):
                # Drawn bodies are sparse, and seldom have a stream, a tool or an answer worth parsing.
                base = example | EXTRAS.get(route.paths[0], {}) if data.draw(st.booleans()) else {}
                case.body = copy.deepcopy(base | case.body | (base if data.draw(st.booleans()) else {}))
                if isinstance(route, GeneratingRoute) and not case.body.get("stream"):
                    case.body["stream"] = next(streams)
            _make_odd(data, case, stored_id)
            caller.send(case)

        fuzz()

    if isinstance(route, GeneratingRoute):
        # A negative case need not even be an object.
        assert caller.generated.total() >= CASES * (0.9 if mode is GenerationMode.POSITIVE else 0.1)
        assert caller.generated.keys() == {bool(route.about.stream_media_type), False}
    for process, start in zip(agent_cluster.processes, logged, strict=True):
        assert "Traceback" not in process.log[start:]
