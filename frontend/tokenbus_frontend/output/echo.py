"""The prompt, repeated, with each token's place in it."""

from codecs import utf_8_decode
from collections.abc import Iterator

from tokenbus_frontend.output.utf8 import repair
from tokenbus_frontend.output.vocabulary import Vocabulary
from tokenbus_frontend.output.writer import EventWriter
from tokenbus_frontend.prompt.prompt import Prompt
from tokenbus_frontend.request.courtesy import give_way
from tokenbus_frontend.request.events import Echo, PackedLogprobs, TokenLogprob
from tokenbus_protocol.job import PromptReport, Scores


def echo_report(prompt: Prompt, report: PromptReport, writer: EventWriter) -> Echo:
    """The engine scored the prompt to one depth, and the echo and `prompt_logprobs` each take their own."""
    request = writer.request
    if request.echo:
        echo = echo_prompt(prompt, report.scores, writer)
    else:
        echo = Echo(writer.index, "", [], [] if writer.scored else None)
    if request.prompt_logprobs is not None:
        echo.prompt_logprobs = PackedLogprobs(_ranked_entries(prompt.token_ids, report, writer))
    return echo


def echo_prompt(prompt: Prompt, scores: list[Scores | None] | None, writer: EventWriter) -> Echo:
    vocabulary, ids = writer.vocabulary, prompt.token_ids
    text = vocabulary.decode(ids) if prompt.text is None else prompt.text
    writer.offset = len(text)
    if not writer.scored:
        return Echo(writer.index, text, [], None)
    shares = _decoded_shares(ids, vocabulary) if prompt.text is None else _shares_of(text, ids, vocabulary)
    return Echo(writer.index, text, [], PackedLogprobs(_placed_entries(ids, shares, scores, writer)))


def _placed_entries(
    ids: list[int], shares: list[bytes], scores: list[Scores | None] | None, writer: EventWriter
) -> Iterator[TokenLogprob]:
    offset, unfinished = 0, b""
    for token, share, score in zip(ids, shares, scores or [None] * len(ids), strict=True):
        entry = writer.entry(
            token, writer.vocabulary.raw(token) if writer.covers_all else share, score, offset
        )
        if writer.request.prompt_logprobs is not None:
            del entry.top[writer.request.logprobs :]
        yield entry
        give_way()
        data = unfinished + share
        characters, used = utf_8_decode(data, "replace", False)
        offset, unfinished = offset + len(characters), data[used:]


def _ranked_entries(ids: list[int], report: PromptReport, writer: EventWriter) -> Iterator[TokenLogprob]:
    unknown = [None] * len(ids)
    for token, scores, rank in zip(ids, report.scores or unknown, report.ranks or unknown, strict=True):
        entry = writer.entry(token, writer.vocabulary.raw(token), scores, 0)
        entry.top, entry.rank = entry.top[: writer.request.prompt_logprobs], rank
        yield entry
        give_way()


def _decoded_shares(ids: list[int], vocabulary: Vocabulary) -> list[bytes]:
    shares = [vocabulary.raw(token) for token in ids]
    first = next((place for place, share in enumerate(shares) if share), None)
    if vocabulary.pads_first_word and first is not None:
        shares[first] = shares[first].removeprefix(b" ")
    try:
        b"".join(shares).decode()
    except UnicodeDecodeError:
        return repair(shares)
    return shares


def _shares_of(text: str, ids: list[int], vocabulary: Vocabulary) -> list[bytes]:
    """Each token's bytes of the client's text, which lacks the BOS and spaces that the tokenizer added."""
    encoded = text.encode(errors="replace")
    shares, end = [], len(encoded)
    # Backwards, because what a tokenizer adds comes before the client's own BOS or space.
    for token in reversed(ids):
        raw = vocabulary.raw(token)
        if not encoded.endswith(raw, 0, end):
            raw = b"" if token in vocabulary.special_ids else _unpadded(raw, encoded, end)
        start = max(end - len(raw), 0)
        shares.append(encoded[start:end])
        end = start
    if shares:
        # A normalizer may have changed the text, and then the places are only near.
        shares[-1] = encoded[:end] + shares[-1]
    return shares[::-1]


def _unpadded(raw: bytes, encoded: bytes, end: int) -> bytes:
    is_padding = raw.startswith(b" ") and not encoded[max(end - len(raw), 0) : end][:1].isspace()
    return raw[1:] if is_padding else raw
