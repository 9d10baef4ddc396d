"""vLLM 0.35 needs a GPU, so stand-ins have the shapes in which it differs from 0.32."""

import sys
from types import SimpleNamespace

import pytest

from tokenbus_protocol.job import Job
from tokenbus_worker.engines.vllm import resuming
from tokenbus_worker.engines.vllm.releases import cleaned_transcript
from tokenbus_worker.engines.vllm.runner_repairs import install_repairs
from tokenbus_worker.engines.vllm.tasks.classification import Classification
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


def test_token_types_are_a_range_for_a_vllm_that_writes_them_so(monkeypatch):
    utils = SimpleNamespace(compress_token_type_ids=lambda types: (types.index(1), len(types)))
    monkeypatch.setitem(sys.modules, "vllm.entrypoints.pooling.scoring.utils", utils)
    pooler = SimpleNamespace(enable_chunked_processing=False, max_embed_len=None)
    task = Classification(None, SimpleNamespace(model_config=SimpleNamespace(pooler_config=pooler)))
    options = task.options(Job(prompt=[[7] * 5], max_tokens=0, second_text_at=3))
    assert options == {"extra_kwargs": {"compressed_token_type_ids": (3, 5)}}
