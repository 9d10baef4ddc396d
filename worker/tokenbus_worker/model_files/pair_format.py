"""How a tokenizer joins two texts into one input."""

from tokenizers import Tokenizer

from tokenbus_protocol.card import PairFormat


def read_pair_format(tokenizer: Tokenizer, *, has_token_types: bool) -> PairFormat | None:
    """Learned from a sample. None if it is no `PairFormat`, as when the second text comes first."""
    try:
        sample = tokenizer.encode("a", "b")
    except Exception:  # The library's plain Exception, for a vocabulary without those letters.
        return None
    ids, texts = sample.ids, sample.sequence_ids
    first, second = ([at for at, text in enumerate(texts) if text == each] for each in (0, 1))
    if not first or not second or first[-1] > second[0]:
        return None
    opening, between, closing = ids[: first[0]], ids[first[-1] + 1 : second[0]], ids[second[-1] + 1 :]
    if not has_token_types or not any(sample.type_ids):
        return PairFormat(opening, between, closing)
    # vLLM takes only zeros, then ones.
    zeros = sample.type_ids.count(0)
    if sample.type_ids != [0] * zeros + [1] * (len(ids) - zeros) or not first[-1] < zeros <= second[0]:
        return None
    return PairFormat(opening, between, closing, second_type_at=zeros - first[-1] - 1)
