"""The routes that vLLM's server adds to OpenAI's."""

from tokenbus_frontend.dialects.common.examples import CHAT, DOCUMENTS, MODEL, MODEL_WITH, QUESTION
from tokenbus_frontend.dialects.common.openai_errors import error_body
from tokenbus_frontend.dialects.vllm import replies, server
from tokenbus_frontend.dialects.vllm.classify import ClassifyFields, ScoreFields, parse_classify, parse_score
from tokenbus_frontend.dialects.vllm.generate import parse_generate
from tokenbus_frontend.dialects.vllm.generate_fields import GenerateFields
from tokenbus_frontend.dialects.vllm.tokenizer import (
    DetokenizeFields,
    InfoQuery,
    TokenizedChat,
    TokenizeFields,
    detokenize,
    tokenize,
    tokenizer_info,
)
from tokenbus_frontend.pipeline.dialect import About, GeneratingRoute, PlainRoute, Route

_GENERATE = About(
    "Continue token ids",
    body=(GenerateFields,),
    example={"model": MODEL, "token_ids": [504, 3575], "sampling_params": {"max_tokens": 32}},
    reply=replies.GeneratedTokens,
)
_SCORE = About(
    "Score pairs of texts with a reranker",
    body=(ScoreFields,),
    example={"model": MODEL_WITH["rerank"], "queries": QUESTION, "documents": DOCUMENTS},
    reply=replies.ScoreList,
    stream_media_type=None,
)
_CLASSIFY = About(
    "Classify texts",
    body=(ClassifyFields,),
    example={"model": MODEL_WITH["classify"], "input": DOCUMENTS},
    reply=replies.ClassificationList,
    stream_media_type=None,
)
_TOKENIZE = About(
    "Turn a text or a conversation into token ids",
    body=(TokenizeFields, TokenizedChat),
    example=CHAT,
    reply=replies.Tokenized,
)
_DETOKENIZE = About(
    "Turn token ids into text",
    body=(DetokenizeFields,),
    example={"model": MODEL, "tokens": [504, 3575]},
    reply=replies.Detokenized,
)
_INFO = About("Show a model's special tokens and chat template", query=InfoQuery)
_VERSION = About("Show the version of tokenbus", reply=replies.ServerVersion)

ROUTES: list[Route] = [
    GeneratingRoute(("/inference/v1/generate",), parse_generate, error_body, _GENERATE),
    GeneratingRoute(("/score", "/v1/score"), parse_score, error_body, _SCORE),
    GeneratingRoute(("/classify", "/v1/classify"), parse_classify, error_body, _CLASSIFY),
    PlainRoute("POST", ("/tokenize",), tokenize, error_body, _TOKENIZE),
    PlainRoute("POST", ("/detokenize",), detokenize, error_body, _DETOKENIZE),
    PlainRoute("GET", ("/tokenizer_info",), tokenizer_info, error_body, _INFO),
    PlainRoute("GET", ("/version",), server.version, error_body, _VERSION),
]
