import pytest

from tests.support.tokenizers import small_card
from tokenbus_frontend.dialects.openai.audio import parse_transcription
from tokenbus_frontend.dialects.openai.completions import parse_completion
from tokenbus_frontend.model import Model
from tokenbus_frontend.request.errors import ApiError
from tokenbus_frontend.tasks.generate import GENERATE


def job_of(card, **fields):
    request, model = parse_completion({"prompt": "hi", "logprobs": 0, **fields}).request, Model(card)
    return GENERATE.jobs(request, model, model.prepare(request))[0]


@pytest.mark.parametrize(
    ("field", "value"), [("allowed_token_ids", [5]), ("bad_words", ["no"]), ("logprob_token_ids", [5])]
)
def test_a_field_that_the_workers_would_ignore_is_refused_unless_it_is_empty(field, value):
    assert job_of(small_card(job_options=[field]), **{field: value}).options() == [field]
    assert job_of(small_card(), **{field: []}).options() == []
    with pytest.raises(ApiError, match="older release") as caught:
        job_of(small_card(), **{field: value})
    assert (caught.value.field, caught.value.code) == (field, "unsupported_parameter")


def test_times_are_asked_only_of_a_worker_that_gives_them():
    def job_for(form, options):
        request = parse_transcription({"file": b"sound", "response_format": form}).request
        model = Model(small_card(abilities=["transcribe"], job_options=options))
        return request.task.jobs(request, model, model.prepare(request))[0]

    assert (job_for("srt", ["timed"]).options(), job_for("text", []).options()) == (["timed"], [])
    with pytest.raises(ApiError, match="older release") as caught:
        job_for("verbose_json", [])
    assert caught.value.field == "response_format"
