"""Puts each image at its placeholder among a prompt's token ids."""

from collections import Counter

from tokenbus_frontend.prompt.repair.media import MISPLACED_IMAGES
from tokenbus_frontend.prompt.tokenizer import Tokenizer
from tokenbus_frontend.request.errors import invalid
from tokenbus_protocol.job import Media, Segment

_MISCOUNTED = (
    "has {} images, but its prompt has {} of the placeholder {}: either the text spells it, "
    "or the model's chat template leaves out the images of some turns"
)


class Placeholder:
    """What stands for one image before a worker expands it."""

    def __init__(self, text: str, tokenizer: Tokenizer) -> None:
        self.text = text
        specials = sorted((each for each in tokenizer.special_spellings if each in text), key=text.index)
        self._specials = {tokenizer.encode_pieces(["", each, ""])[-1]: each for each in specials}

    def segments(self, token_ids: list[int], text: str, images: list[Media]) -> list[Segment]:
        """An engine gives the images to the first placeholders that it finds, so there may be no others."""
        if not self._specials:
            # Plain text, which may merge with its neighbours: no id is known to come before an image.
            _check_count(len(images), text.count(self.text), self.text)
            return [*images, token_ids]
        counts = Counter(token_ids)
        for token, spelling in self._specials.items():
            _check_count(len(images), counts[token], spelling)
        opening = next(iter(self._specials))
        starts = [at for at, token in enumerate(token_ids) if token == opening]
        segments: list[Segment] = [token_ids[: starts[0]]]
        for image, start, end in zip(images, starts, [*starts[1:], len(token_ids)], strict=True):
            segments += [image, token_ids[start:end]]
        return segments


def _check_count(images: int, placeholders: int, spelling: str) -> None:
    if images != placeholders:
        raise invalid("messages", _MISCOUNTED.format(images, placeholders, spelling), code=MISPLACED_IMAGES)
