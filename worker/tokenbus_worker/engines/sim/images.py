"""The simulator's images: really decoded, and then worth made-up tokens that depend on their bytes."""

import asyncio
import math
import random
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tokenizers import Tokenizer
from xxhash import xxh3_64_intdigest

from tokenbus_protocol.card import ModelCard
from tokenbus_protocol.errors import StartupError
from tokenbus_protocol.job import Job, Media
from tokenbus_worker.card import LoadedModel
from tokenbus_worker.engines.base import Cancel, Sink
from tokenbus_worker.engines.expanded import check_image_count, expanded_job
from tokenbus_worker.engines.pictures import Picture, PictureReader
from tokenbus_worker.engines.reporting import reporting
from tokenbus_worker.model_files.folder import read_json
from tokenbus_worker.settings import WorkerSettings

_PATCH_PIXELS = 32
_MOST_TOKENS = 4096

Submit = Callable[[Job, list[int], Sink], Cancel]


class SimImages:
    def __init__(self, settings: WorkerSettings, tokenizer: Tokenizer, submit: Submit) -> None:
        self._settings = settings
        self._tokenizer = tokenizer
        self._submit = submit
        self._reader = PictureReader(settings)
        self._words = sorted(token for piece, token in tokenizer.get_vocab().items() if piece[-1:].isalpha())

    def describe(self, model: LoadedModel, folder: Path) -> LoadedModel:
        """A model that has no image token lends its last special one."""
        config = read_json(folder / "config.json")
        specials = [id for id, token in self._tokenizer.get_added_tokens_decoder().items() if token.special]
        token = config.get("image_token_id", config.get("image_token_index", max(specials, default=None)))
        if token is None:
            raise StartupError("--sim-abilities images needs a tokenizer with a special token")
        placeholder = self._tokenizer.id_to_token(token)
        return replace(model, max_images=self._settings.max_images, image_placeholder=placeholder)

    def submit(self, job: Job, resumed: list[int], card: ModelCard, sink: Sink) -> Cancel:
        stop_answer: list[Cancel] = []

        async def run() -> None:
            with reporting(sink):
                check_image_count(job, card)
                async with self._reader.read(job) as pictures:
                    tokens = self._expand(job, pictures)
                if (whole := expanded_job(job, tokens, resumed, card, sink)) is not None:
                    stop_answer.append(self._submit(whole, resumed, sink))

        reading = asyncio.create_task(run())

        def cancel() -> None:
            reading.cancel()
            for stop in stop_answer:
                stop()

        return cancel

    def _expand(self, job: Job, pictures: list[Picture]) -> list[int]:
        tokens: list[int] = []
        remaining = iter(pictures)
        for segment in job.prompt:
            if isinstance(segment, Media):
                patches = math.prod(math.ceil(side / _PATCH_PIXELS) for side in next(remaining).pixels.size)
                # Not by the picture's digest, which has the salt: an answer does not depend on who asks.
                choices = random.Random(xxh3_64_intdigest(segment.data)).choices
                tokens += choices(self._words, k=min(patches, _MOST_TOKENS))
            else:
                tokens += segment
        return tokens
