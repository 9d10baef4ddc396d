"""Speech to text on the simulator, which decodes and cuts audio as a real engine does."""

import json

import httpx
import openai
import pytest
from openai.types.audio import (
    Transcription,
    TranscriptionTextDeltaEvent,
    TranscriptionTextDoneEvent,
    TranscriptionVerbose,
    TranslationVerbose,
)

from tests.support.audio import as_form, tone, wav
from tests.support.cluster import Cluster
from tests.support.embeddings import running_jobs
from tests.support.every_route import SPEECH_SPEAKERS, objects_in, speaker_for
from tests.support.processes import wait_until
from tests.support.stage import wait_until_joined

PATH = "/v1/audio/transcriptions"
HEARS = ("--sim-abilities", "transcribe")
SCRIPT = "[[[Hi there]]]"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("speech")) as site:
        options = ["--sim-step-ms", 0, "--max-audio-seconds", 100, "--log-level", "debug"]
        site.add_worker(*HEARS, "translate", *options, wait=False)
        template = site.folder / "template.json"
        template.write_text(json.dumps({"model": "smol", "temperature": 0.25, "max_tokens": 1}))
        logs = ["--enable-log-requests", "--enable-log-outputs", "--log-level", "debug"]
        site.add_frontend(
            "--max-body-bytes", 4_000_000, "--usage-log", site.folder / "usage", *logs, wait=False
        )
        site.add_frontend("--request-template", template, *logs)
        site.frontend.wait_ready()
        site.wait_for_model()
        yield site


def sdk(site):
    return openai.OpenAI(base_url=f"{site.url}/v1", api_key="none", max_retries=0).audio


def post(url, path=PATH, **fields):
    return httpx.post(url + path, **as_form({"model": "smol", "file": tone(1), **fields}), timeout=60)


def test_the_sdk_gets_the_same_text_and_usage_in_every_way(site):
    audio, request = sdk(site), {"model": "smol", "file": tone(70), "prompt": SCRIPT, "language": "en-US"}
    whole = Transcription.model_validate(
        audio.transcriptions.create(**request, chunking_strategy="auto").to_dict()
    )
    *deltas, done = [event.to_dict() for event in audio.transcriptions.create(**request, stream=True)]
    done = TranscriptionTextDoneEvent.model_validate(done)

    assert whole.text == done.text == "Hi there Hi there Hi there"
    assert "".join(TranscriptionTextDeltaEvent.model_validate(each).delta for each in deltas) == whole.text
    assert whole.usage.to_dict() == done.usage.to_dict()
    assert whole.usage.output_tokens == 9 and 7000 < whole.usage.input_tokens < 7030
    assert audio.transcriptions.create(**request, response_format="text") == whole.text + "\n"


@pytest.mark.filterwarnings("ignore:deprecated")
def test_verbose_json_has_a_segment_for_each_window_that_is_not_silent(site):
    request = {"model": "smol", "file": tone(70), "prompt": SCRIPT, "response_format": "verbose_json"}
    heard = sdk(site).transcriptions.create(**request, languages=["de"], timestamp_granularities=["segment"])
    heard = TranscriptionVerbose.model_validate(heard.to_dict())
    assert (heard.language, heard.duration, heard.usage.seconds) == ("de", 70, 70)
    assert [each.text for each in heard.segments] == ["Hi there", " Hi there", " Hi there"]
    assert heard.text == "Hi there Hi there Hi there"
    starts, ends = zip(*[(each.start, each.end) for each in heard.segments], strict=True)
    assert (starts, ends[-1]) == ((0, *ends[:-1]), 70) and 20 <= ends[0] <= 30

    silence = sdk(site).translations.create(**request | {"file": wav(bytes(32_000))})
    silence = TranslationVerbose.model_validate(silence.to_dict())
    assert (silence.text, silence.segments, silence.language, silence.duration) == ("", [], "en", 1)


def test_subtitles_keep_the_text_inside_its_cue(site):
    request = {"model": "smol", "file": tone(1.5), "keywords": ["[[[A & B\n\n--> <c>]]]"]}
    srt, vtt = (sdk(site).transcriptions.create(**request, response_format=each) for each in ("srt", "vtt"))
    assert srt == "1\n00:00:00,000 --> 00:00:01,500\nA & B -- > <c>\n\n"
    assert vtt == "WEBVTT\n\n00:00:00.000 --> 00:00:01.500\nA &amp; B -- &gt; &lt;c&gt;\n\n"


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        *[({"response_format": each}, "response_format", each) for each in ("srt", "vtt", "verbose_json")],
        ({"response_format": "diarized_json"}, "response_format", "not supported"),
        ({"response_format": "xml"}, "response_format", "invalid"),
        ({"timestamp_granularities[]": "word"}, "timestamp_granularities", "not supported"),
        ({"known_speaker_names[]": "agent"}, "known_speaker_names", "not supported"),
        ({"include[]": "logprobs"}, "include", "not supported"),
        ({"languages[]": "English"}, "languages", "ISO 639-1"),
        ({"keywords[]": "a" * 8193}, "keywords", "at most 8192"),
        ({"language": "English"}, "language", "ISO 639-1"),
        ({"temperature": "nan"}, "temperature", "from 0 to 2"),
        ({"temperature": "warm"}, "temperature", "invalid"),
        ({"prompt": b"\xff"}, "prompt", "invalid"),
        ({"file": None}, "file", "is required"),
        ({"file": b""}, "file", "is empty"),
        ({"file": wav(b"")}, "file", "empty"),
        ({"file": "speech.wav"}, "file", "is not wav"),
        ({"file": tone(101)}, "file", "longer than 100 seconds"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_refused_before_the_200_by_field(site, fields, field, cause):
    response = post(site.url, stream=True, **fields)
    assert (response.status_code, response.json()["error"]["param"]) == (400, field)
    assert cause in response.json()["error"]["message"]
    assert "Traceback" not in site.worker.log + site.frontend.log


def test_a_bad_form_is_refused_and_harms_no_other_request(site):
    good = httpx.Request("POST", site.url, **as_form({"model": "smol", "file": tone(1)}))
    form, headers = good.read(), {"content-type": good.headers["content-type"]}
    for request, status, cause in [
        ({"json": {"model": "smol"}}, 400, "must be multipart/form-data"),
        ({"content": form, "headers": {"content-type": "multipart/form-data"}}, 400, "must be multipart"),
        ({"content": form[:-60], "headers": headers}, 400, "ends before"),
        ({"content": form.replace(b"Content-", b"\0\r", 1), "headers": headers}, 400, "malformed"),
        ({"files": [("file", tone(1))] * 2}, 400, "only once"),
        ({"files": [("extra", b"x")] * 300}, 400, "at most 256"),
        (as_form({"file": tone(130)}), 413, "larger than"),
    ]:
        response = httpx.post(site.url + PATH, **request)
        assert (response.status_code, cause in response.text) == (status, True), response.text
    assert post(site.url, unknown=b"\xff", language="", top_p=1, temperature=".2").status_code == 200


def test_a_model_that_cannot_says_what_it_can(site, sim_cluster):
    assert "It can: generate text" in post(sim_cluster.url).json()["error"]["message"]
    response = httpx.post(f"{site.url}/v1/completions", json={"model": "smol", "prompt": "Hi"})
    assert (response.status_code, "It can: transcribe speech" in response.text) == (400, True)


@pytest.mark.parametrize("path", [*SPEECH_SPEAKERS, *(path.removeprefix("/v1") for path in SPEECH_SPEAKERS)])
@pytest.mark.parametrize("stream", [False, True])
def test_logs_and_usage_records_have_the_transcript_and_never_the_audio(site, path, stream):
    logged = len(site.frontend.log)
    response = post(site.url, path, prompt=SCRIPT, stream=stream)
    usage, log = speaker_for(path).usage(objects_in(response.text)), site.frontend.log[logged:]

    assert "Received request transcript-" in log and f"audio_bytes={len(tone(1))}" in log
    assert f"output: 'Hi there', finish_reason: {'streaming_complete' if stream else 'stop'}" in log
    assert "RIFF" not in log + site.worker.log and "UklGR" not in log + site.worker.log
    request_id, records = response.headers["x-request-id"], site.folder / "usage"
    wait_until(lambda: request_id in records.read_text(), "the usage record")
    [record] = [each for each in objects_in(records.read_text()) if each["request_id"] == request_id]
    assert (record["prompt_tokens"], record["completion_tokens"]) == usage == (usage[0], 3)


def test_a_template_gives_model_and_temperature_but_cuts_no_transcript(site):
    for url, fields, temperature in [(site.frontends[1].url, {"model": None}, 0.25), (site.url, {}, 0.0)]:
        logged = len(site.worker.log)
        assert post(url, prompt=SCRIPT, **fields).json()["text"] == "Hi there"
        assert f"temperature={temperature}" in site.worker.log[logged:]


def test_a_killed_worker_loses_nothing_and_with_none_left_the_stream_ends_in_an_error(cluster):
    site = cluster()
    workers = [site.add_worker(*HEARS, "--sim-step-ms", 15, wait=False) for _ in range(2)]
    site.add_frontend("--keep-alive-seconds", 0.1, "--wait-seconds", 1)
    for worker in workers:
        wait_until_joined(site.frontend, worker)
    site.wait_for_model()
    request = {"model": "smol", "file": tone(330)}
    undisturbed = sdk(site).transcriptions.create(**request)
    assert ": keep-alive" in post(site.url, file=tone(30), stream=True).text

    stream = sdk(site).transcriptions.create(**request, stream=True)
    events = [next(stream)]
    second, first = sorted(workers, key=running_jobs)
    first.kill()
    *deltas, done = [*events, *stream]
    assert "Failover of transcript-" in site.frontend.log
    assert "".join(each.delta for each in deltas) == done.text == undisturbed.text
    assert done.usage.to_dict() == undisturbed.usage.to_dict()

    stream = sdk(site).transcriptions.create(**request, stream=True)
    next(stream)
    second.kill()
    with pytest.raises(openai.APIError, match="worker"):
        list(stream)
