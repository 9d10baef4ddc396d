import json
import logging
import sys

import pytest

from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.process.logs import JsonFormatter
from tokenbus_protocol.process.settings import ProcessSettings
from tokenbus_protocol.process.tracing import open_tracer


def test_a_traceback_and_odd_text_stay_on_one_line_of_json():
    text = 'a\nb"\u2028\udc80'
    try:
        raise ValueError("bad")
    except ValueError:
        record = logging.LogRecord("name", logging.ERROR, "", 0, "Said %s", (text,), sys.exc_info())
    (line,) = JsonFormatter().format(record).splitlines()
    parsed = json.loads(line.encode())
    assert (parsed["level"], parsed["message"]) == ("error", f"Said {text}")
    assert parsed["traceback"].endswith("\nValueError: bad")


@pytest.mark.parametrize(
    "url", ["127.0.0.1:1", "grpc://127.0.0.1:1", "http://", "http://[", "http://me:hunter2@127.0.0.1:1"]
)
def test_an_unusable_collector_address_stops_the_start_and_is_not_quoted(url):
    with pytest.raises(StartupError, match="--otlp-traces-endpoint") as caught:
        open_tracer(ProcessSettings(otlp_traces_endpoint=url), "service", "id")
    assert "hunter2" not in str(caught.value)
