"""What lists of models say of one. It is small, so it can be kept when the last worker has gone."""

import msgspec
from msgspec.structs import replace

from tokenbus_frontend.model import Model
from tokenbus_protocol.card import ModelCard


class Listing(msgspec.Struct, frozen=True):
    # Without its tokenizer.
    card: ModelCard
    created: int = 0
    can_chat: bool = False
    has_worker: bool = False
    # Of an adapter, its base model.
    parent: str | None = None


def listing_of(model: Model, *, has_worker: bool) -> Listing:
    return Listing(replace(model.card, tokenizer=""), model.created, model.can_chat, has_worker, model.parent)


# For a route whose models this frontend has never seen.
UNSEEN = Listing(
    ModelCard(
        names=[], lineage="", max_model_len=0, vocab_size=0, tokenizer="", eos_token_ids=[], abilities=[]
    )
)
