"""OpenAI's chat completions, completions, embeddings, speech and models, and vLLM's batched chat."""

from tokenbus_frontend.dialects.common.examples import CHAT, MESSAGES, MODEL, MODEL_WITH
from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.dialects.common.openai_messages import ConversationFields
from tokenbus_frontend.dialects.openai import replies
from tokenbus_frontend.dialects.openai.audio import AudioFields, parse_transcription, parse_translation
from tokenbus_frontend.dialects.openai.batch import BatchFields, parse_batch
from tokenbus_frontend.dialects.openai.chat import ChatFields, parse_chat
from tokenbus_frontend.dialects.openai.completions import CompletionFields, parse_completion
from tokenbus_frontend.dialects.openai.embeddings import EmbeddingFields, parse_embeddings
from tokenbus_frontend.dialects.openai.models import list_models, retrieve_model
from tokenbus_frontend.pipeline.dialect import About, GeneratingRoute, PlainRoute, Route

_CHAT = About(
    "Answer a conversation",
    body=(ConversationFields, ChatFields),
    example={**CHAT, "max_tokens": 32},
    reply=replies.ChatCompletion,
)
_COMPLETION = About(
    "Continue or score a text",
    body=(CompletionFields,),
    example={"model": MODEL, "prompt": "Once upon a time", "max_tokens": 32},
    reply=replies.Completion,
)
_BATCH = About(
    "Answer several conversations",
    body=(BatchFields, ChatFields),
    example={"model": MODEL, "messages": [MESSAGES], "max_tokens": 32},
    reply=replies.ChatCompletion,
)
_EMBEDDINGS = About(
    "Embed texts",
    body=(EmbeddingFields,),
    example={"model": MODEL_WITH["embed"], "input": ["Paris is in France.", "Oslo is in Norway."]},
    reply=replies.EmbeddingList,
    stream_media_type=None,
)
_MODELS = About("List the served models", reply=replies.ModelList)
_MODEL = About("Describe a model", reply=replies.Model)


def _audio(summary: str, ability: str) -> About:
    return About(
        summary,
        body=(AudioFields,),
        example={"model": MODEL_WITH[ability], "file": "@speech.wav"},
        reply=replies.Transcript,
        body_media_type="multipart/form-data",
        offers_plain_text=True,
    )


_TRANSCRIPTION = _audio("Transcribe speech", "transcribe")
_TRANSLATION = _audio("Translate speech into English text", "translate")


def _paths(path: str) -> tuple[str, str]:
    return f"/v1{path}", path


ROUTES: list[Route] = [
    GeneratingRoute(_paths("/chat/completions"), parse_chat, error_body, _CHAT),
    GeneratingRoute(_paths("/completions"), parse_completion, error_body, _COMPLETION),
    GeneratingRoute(_paths("/chat/completions/batch"), parse_batch, error_body, _BATCH),
    GeneratingRoute(_paths("/embeddings"), parse_embeddings, error_body, _EMBEDDINGS),
    GeneratingRoute(_paths("/audio/transcriptions"), parse_transcription, error_body, _TRANSCRIPTION, "file"),
    GeneratingRoute(_paths("/audio/translations"), parse_translation, error_body, _TRANSLATION, "file"),
    PlainRoute("GET", _paths("/models"), list_models, error_body, _MODELS),
    PlainRoute("GET", _paths("/models/{model:path}"), retrieve_model, error_body, _MODEL),
]
