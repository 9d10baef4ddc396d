"""A sink that keeps what an engine tells it."""

import asyncio


class Recording:
    def __init__(self):
        self.accepted = self.refusal = self.failure = self.finish = self.report = None
        self.slices = []
        self.scores = []
        self.started = asyncio.Event()
        self._ended = asyncio.Event()

    @property
    def tokens(self):
        return [token for tokens in self.slices for token in tokens]

    def accept(self, prompt_tokens):
        self.accepted = prompt_tokens

    def emit(self, tokens, scores=None, finish=None, prompt=None):
        assert self.accepted is not None
        assert self.finish is None
        assert (prompt is not None) == (not self.slices)
        self.report = self.report or prompt
        self.slices.append(tokens)
        self.scores += scores or []
        self.finish = finish
        self.started.set()
        if finish:
            self._ended.set()

    def busy(self):
        pass

    def refuse(self, message, field=None):
        self.refusal = (field, message)
        self._ended.set()

    def fail(self, message):
        self.failure = message
        self._ended.set()

    async def ended(self):
        await asyncio.wait_for(self._ended.wait(), 60)
        return self
