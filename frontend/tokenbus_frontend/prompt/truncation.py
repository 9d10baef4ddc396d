"""Cuts a prompt to the number of tokens that its request allows."""

from collections.abc import Callable

from tokenbus_frontend.prompt.limit import Limit
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request import GenerationRequest
from tokenbus_frontend.request.errors import invalid, unsupported
from tokenbus_protocol.card import ModelCard

_FIELD = "truncate_prompt_tokens"


def limit_of(request: GenerationRequest, card: ModelCard) -> Limit:
    kept = request.truncate_prompt_tokens
    if kept is None or kept > card.max_model_len:
        return Limit(card, only_counts=request.only_counts)
    return Limit(card, card.max_model_len if kept == -1 else kept, request.truncation_side == "left")


def truncated(
    prompt: Prompt, request: GenerationRequest, card: ModelCard, decode: Callable[[list[int]], str]
) -> Prompt:
    kept = request.truncate_prompt_tokens
    if kept is None:
        return prompt
    if prompt.segments:
        raise unsupported(_FIELD, "cannot be used with images, since a cut could fall inside one")
    if kept == -1:
        kept = _room_for_prompt(request, card)
    if len(prompt.token_ids) <= kept:
        return prompt
    if request.truncation_side == "left":
        # The end of a conversation's text tells how to read the answer, and that end is still there.
        return Prompt(prompt.token_ids[-kept:], prompt.text if prompt.is_chat else None, prompt.is_chat)
    token_ids = prompt.token_ids[:kept]
    return Prompt(token_ids, decode(token_ids) if prompt.is_chat else None, prompt.is_chat)


def _room_for_prompt(request: GenerationRequest, card: ModelCard) -> int:
    answer = request.sampling.max_tokens
    if answer is None:
        answer = int(request.api_defaults.get("max_tokens", 0))
    if answer >= card.max_model_len:
        problem = (
            f"is -1, but an answer of {answer} tokens leaves no room in a context of {card.max_model_len}"
        )
        raise invalid(_FIELD, problem)
    return card.max_model_len - max(answer, 1)
