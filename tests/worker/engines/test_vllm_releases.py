"""vLLM 0.35 needs a GPU, so stand-ins have the shapes in which it differs from 0.32."""

from types import SimpleNamespace

import pytest

from tokenbus_worker.engines.vllm import resuming
from tokenbus_worker.engines.vllm.releases import cleaned_transcript
from tokenbus_worker.engines.vllm.runner_repairs import install_repairs
from tokenbus_worker.engines.vllm.tasks.speech import serves_speech


def test_a_vllm_with_no_choice_of_runner_is_taken_for_v2(monkeypatch):
    monkeypatch.setattr(resuming, "_obstacle", lambda _: None)
    config = SimpleNamespace(
        model_config=SimpleNamespace(logits_processors=None),
        speculative_config=None,
        parallel_config=SimpleNamespace(worker_extension_cls=""),
    )
    assert resuming.install_forcing(config).seeds_follow_position
    assert config.model_config.logits_processors[0].endswith(".runner_v2:Forcer")
    install_repairs(config)
    assert config.parallel_config.worker_extension_cls == ""


@pytest.mark.parametrize("transcribes", [False, True])
def test_speech_is_detected_without_the_registrys_shortcuts(transcribes):
    info = SimpleNamespace(supports_transcription=transcribes)
    config = SimpleNamespace(
        architectures=["Any"],
        registry=SimpleNamespace(inspect_model_cls=lambda *_: (info, "Any")),
        multimodal_config=SimpleNamespace(get_limit_per_prompt=lambda _: 1),
    )
    assert serves_speech(config) is transcribes


@pytest.mark.parametrize(
    "clean",
    [lambda text: text.removeprefix("<en>"), lambda text, model_config: text.removeprefix(model_config.tag)],
    ids=["0.32", "0.35"],
)
def test_a_transcript_is_cleaned_under_either_signature(clean):
    interface = SimpleNamespace(post_process_output=clean)
    assert cleaned_transcript(interface, "<en>Hello", SimpleNamespace(tag="<en>")) == "Hello"
