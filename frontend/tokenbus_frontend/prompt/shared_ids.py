"""Keeps long lists of token ids small."""

# Above any vocabulary.
_MOST_IDS = 2**20
# Each at its own place. It is replaced and never changed, so threads may share it.
_ids: list[int] = []


def shared(token_ids: list[int]) -> list[int]:
    """With one object for each id, so that a token takes 8 bytes and not 40. No id may be negative."""
    global _ids
    ids = _ids
    try:
        return [ids[token] for token in token_ids]
    except IndexError:
        if (highest := max(token_ids)) >= _MOST_IDS:
            return token_ids[:]
    _ids = ids = [*ids, *range(len(ids), highest + highest // 8 + 1)]
    return [ids[token] for token in token_ids]
