import pytest

from tokenbus_frontend.request import GenerationRequest, Sampling
from tokenbus_frontend.request.template import RequestTemplate
from tokenbus_protocol.errors import StartupError

TEXT = '{\n"model": "smöl",\n"temperature": 0.8, "seed": 7, "max_completion_tokens": 512, "stop": "Q:"}\n'
DEFAULTS = Sampling(temperature=0.8, seed=7, max_tokens=512, stop=["Q:"])


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "template.json"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return RequestTemplate.load(path)

    return load


def applied(template, model=None, **sampling):
    request = GenerationRequest(id="r", model=model, prompts=["hi"], sampling=Sampling(**sampling))
    template.apply(request)
    return request.model, request.sampling


@pytest.mark.parametrize("model", [None, "", " "])
def test_what_is_missing_or_blank_is_filled_in(load, model):
    assert applied(load(TEXT), model) == ("smöl", DEFAULTS)


def test_explicit_zeros_and_empty_lists_stay(load):
    own = {"temperature": 0, "seed": 0, "max_tokens": 0, "stop": []}
    assert applied(load(TEXT), "other", **own) == ("other", Sampling(**own))


def test_no_template_fills_in_nothing():
    assert applied(RequestTemplate.load(None)) == (None, Sampling())


def test_max_tokens_is_an_alias_and_null_is_no_value(load):
    template = load('{"max_tokens": 5, "max_completion_tokens": null, "logit_bias": {"3": 1}}')
    assert applied(template) == (None, Sampling(max_tokens=5, logit_bias={3: 1}))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_from_a_windows_editor_loads(load, encoding):
    assert applied(load(TEXT.replace("\n", "\r\n").encode(encoding))) == ("smöl", DEFAULTS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"temprature": 1}', "`temprature` is not a known key; did you mean `temperature`"),
        ('{"seed": 1, "seed": 2}', "`seed` is given twice"),
        ('{"temperature": "hot"}', "`temperature` is invalid: Expected `float`, got `str`"),
        ('{"temperature": 3}', "`temperature` must be from 0 to 2, got 3"),
        ('{"top_p": NaN}', "`top_p` must be from 0 to 1, got nan"),
        ('{"max_completion_tokens": 0}', "`max_completion_tokens` must be at least 1"),
        ('{"max_tokens": 1, "max_completion_tokens": 2}', "are the same setting, but differ"),
        ('{"max_tokens": 1, "min_tokens": 2}', "`min_tokens` must be at most `max_tokens`"),
        ('{"model": 5}', "`model` must be a model's name"),
        ('{"stop": "\\ud800"}', "not valid UTF-8"),
        ('{"model": "smöl"}'.encode("cp1252"), "save it as UTF-8"),
        ('{"seed": 1,\n"top_k" 2}', "not valid JSON.*line 2"),
        ("", "not valid JSON"),
        ("[]", "must be a JSON object"),
    ],
)
def test_a_bad_file_stops_start_up_with_the_cause(load, content, cause):
    with pytest.raises(StartupError, match=f"template.json: .*{cause}"):
        load(content)


def test_a_missing_file_stops_start_up(tmp_path):
    with pytest.raises(StartupError, match="cannot be read: No such file"):
        RequestTemplate.load(tmp_path / "absent.json")
