"""Keeps long lists of token ids small."""

# At most the vocabularies' ids.
_ids: dict[int, int] = {}


def shared(token_ids: list[int]) -> list[int]:
    """With one object for each id, so that a token takes 8 bytes and not 40."""
    return list(map(_ids.setdefault, token_ids, token_ids))
