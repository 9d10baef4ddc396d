"""whisper-tiny on real vLLM. It mishears some of espeak-ng's words, so tests ask for most, not all."""

import difflib
import re

import openai
import pytest

from tests.support.audio import FORMATS, ffmpeg, speech, wav
from tests.support.cluster import VLLM_DEADLINE_SECONDS, Cluster
from tests.support.hub import download_model
from tests.support.scrapes import Scrape

pytestmark = pytest.mark.vllm

SENTENCE = "Hello, this is a test of the system. Thank you very much."
STORY = [
    "Good morning, and welcome to the program. Today we are going to talk about the history of the city.",
    "Many years ago, there was a small village next to the river. The people there were farmers.",
    "Every summer, they would travel to the market to sell their vegetables. It was a difficult journey.",
    "Then the government decided to build a railway station. After that, the population started to increase.",
    "A university was opened in the center, and students arrived from all over the country to study science.",
    "In the winter, the weather is usually very cold, and the children like to play outside in the snow.",
    "There is a beautiful library, a modern hospital, and an international airport just outside the city.",
    "Visitors often say that the restaurants are excellent, and that everybody is friendly and helpful.",
    "If you would like more information, please call our office on Monday. We will answer your questions.",
    "That is the end of our story for today. Thank you for listening, and have a wonderful evening.",
]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("whisper")) as site:
        model = download_model("openai/whisper-tiny")
        for _ in range(2):
            site.add_worker("--dtype", "float32", model=model, engine="vllm", name="whisper", wait=False)
        site.add_frontend()
        for worker in site.workers:
            worker.wait_ready(VLLM_DEADLINE_SECONDS)
        site.wait_for_model("whisper")
        yield site


@pytest.fixture(scope="module")
def client(site):
    return openai.OpenAI(base_url=f"{site.url}/v1", api_key="none", max_retries=0)


def transcribe(client, file, **fields):
    return client.audio.transcriptions.create(model="whisper", file=file, **fields)


def words(text):
    return re.findall(r"\w+", text.lower())


def share_heard(said, transcript):
    matcher = difflib.SequenceMatcher(None, words(said), words(transcript), autojunk=False)
    return sum(block.size for block in matcher.get_matching_blocks()) / len(words(said))


@pytest.mark.parametrize("name", FORMATS)
def test_speech_is_transcribed_from_every_format(client, name):
    text = transcribe(client, (name, ffmpeg(name, FORMATS[name], speech(STORY[0]))), language="en").text
    assert share_heard(STORY[0], text) > 0.6, text
    assert text == text.strip() and "<|" not in text


def test_a_clip_of_over_a_minute_is_transcribed_whole_streamed_or_not(client):
    clip = speech(" ".join(STORY))
    seconds = len(clip) / 32_000
    whole = transcribe(client, clip)
    *deltas, done = transcribe(client, clip, stream=True)

    assert seconds > 65
    assert all(share_heard(part, whole.text) > 0.5 for part in STORY), whole.text
    assert len(words(whole.text)) == pytest.approx(len(words(" ".join(STORY))), rel=0.1)
    assert not re.search(r"[a-z][.,]?[A-Z]|  ", whole.text), whole.text
    assert "".join(each.delta for each in deltas) == done.text == whole.text
    assert done.usage.to_dict() == whole.usage.to_dict()
    assert whole.usage.input_tokens == pytest.approx(100 * seconds, abs=30)


@pytest.mark.filterwarnings("ignore:deprecated")
def test_the_language_is_detected_and_a_translation_is_english(client):
    clip = speech("Guten Morgen. Ich habe eine Frage. Das ist mein Haus, und das ist meine Familie.", "de")
    detected, told = transcribe(client, clip), transcribe(client, clip, language="de")
    translated = client.audio.translations.create(model="whisper", file=clip, response_format="text")
    assert detected.text == told.text and {"ich", "das", "ist"} & set(words(told.text))
    assert {"i", "is", "my", "and"} & set(words(translated)), translated
    timed = transcribe(client, clip, response_format="verbose_json")
    assert (timed.language, [each.text for each in timed.segments]) == ("de", [told.text])
    assert timed.duration == pytest.approx(len(clip) / 32_000, abs=0.1)


def test_a_prompt_guides_the_style_and_may_be_of_any_length(client):
    plain = transcribe(client, speech(SENTENCE), language="en")
    hint = "well okay so we were talking about it and then we said yes that is fine "
    guided = transcribe(client, speech(SENTENCE), language="en", prompt=hint * 40 + "<|endoftext|>")
    assert plain.text[0].isupper() and guided.text[0].islower(), guided.text
    assert share_heard(SENTENCE, guided.text) > 0.5
    assert guided.usage.input_tokens == plain.usage.input_tokens + 224


def test_a_temperature_samples_and_a_seed_repeats_the_sample(client):
    muffled = ffmpeg("a.wav", "-ar 6000", speech(SENTENCE))
    first, again, *others = [
        transcribe(client, muffled, language="en", temperature=0.6, extra_body={"seed": seed}).text
        for seed in (1, 1, 2, 3)
    ]
    assert first == again and {first} != set(others)


def test_a_model_that_babbles_past_every_limit_gets_a_sober_try(client):
    text = transcribe(
        client, speech("Good morning"), language="en", temperature=2, extra_body={"seed": 1}
    ).text
    assert "morning" in words(text), text


def test_silence_says_nothing_and_bad_requests_are_refused(client):
    assert transcribe(client, wav(bytes(64_000))).text == ""
    with pytest.raises(openai.BadRequestError, match="`language`"):
        transcribe(client, speech(SENTENCE), language="xx", stream=True)
    with pytest.raises(openai.BadRequestError, match="`file`"):
        transcribe(client, b"no audio", stream=True)
    with pytest.raises(openai.BadRequestError, match="It can: transcribe speech"):
        client.chat.completions.create(model="whisper", messages=[{"role": "user", "content": "Hi"}])


def test_a_worker_killed_in_the_middle_of_a_clip_loses_and_redoes_nothing(site, client):
    def generated(worker):
        return Scrape(worker).total("tokenbus_worker_generated_tokens_total")

    clip = speech(" ".join(STORY * 2))
    undisturbed = transcribe(client, clip)
    before = {worker: generated(worker) for worker in site.workers}

    stream = transcribe(client, clip, stream=True)
    first = next(stream)
    survivor, victim = sorted(site.workers, key=lambda worker: generated(worker) - before[worker])
    victim.kill()
    *deltas, done = [first, *stream]

    position = int(re.search(r"Failover of transcript-\S+ at token (\d+)", site.frontend.log)[1])
    assert "".join(each.delta for each in deltas) == done.text == undisturbed.text
    assert done.usage.to_dict() == undisturbed.usage.to_dict()
    assert 0 < generated(survivor) - before[survivor] == done.usage.output_tokens - position
