"""The reply's logic, with the test in the place of the fleet and of the client."""

import asyncio
import functools

import pytest

from tests.support.every_route import objects_in
from tests.support.sinks import MemorySink
from tests.support.tokenizers import small_card
from tokenbus_frontend.dialects.openai.completions import parse_completion
from tokenbus_frontend.generation import Generation
from tokenbus_frontend.model import Model
from tokenbus_frontend.pipeline.reply import Reply
from tokenbus_frontend.request.errors import ApiError, unavailable
from tokenbus_protocol.job import PromptReport


@functools.cache
def model():
    return Model(small_card())


async def settle():
    for _ in range(20):
        await asyncio.sleep(0)


class Scene:
    def __init__(self, *, breaks=None, keep_alive_seconds=60, **fields):
        call = parse_completion({"model": "m", "prompt": "hello", "stream": True, "max_tokens": 9, **fields})
        if breaks:
            call.encoder = functools.partial(Breaking, call.encoder, *breaks)
        generation = Generation(call.request, model(), model().prepare(call.request), lambda ticket: None)
        self.order, [self.ticket] = generation.order, generation.tickets
        self.sink = MemorySink()
        self.task = asyncio.create_task(Reply(call, generation, self.sink, None, keep_alive_seconds).send())

    async def accept(self):
        self.order.is_admitted, self.ticket.report = True, PromptReport(1)
        await self.news()

    async def say(self, text, finish=None):
        self.ticket.tokens += model().prompts.build(text, add_special_tokens=False).token_ids
        self.ticket.finish = finish
        await self.news()

    async def news(self):
        self.order.notify(self.ticket)
        await settle()

    @property
    def said(self):
        return "".join(each["choices"][0]["text"] for each in objects_in(self.sink.text) if "choices" in each)


class Breaking:
    """An encoder whose `method` raises at its `count`th call."""

    def __init__(self, make, method, count, progress):
        self._encoder, self._method, self._left = make(progress), method, count

    def __getattr__(self, name):
        work = getattr(self._encoder, name)

        def counted(*arguments):
            self._left -= 1
            if not self._left:
                raise KeyError("a bug")
            return work(*arguments)

        return counted if name == self._method else work


async def test_a_stream_begins_only_once_a_worker_has_accepted():
    scene = Scene()
    await settle()
    assert scene.sink.media_type is None
    await scene.accept()
    assert scene.sink.media_type == "text/event-stream"
    await scene.say("a")
    assert (scene.said, scene.sink.has_ended) == ("a", False)
    await scene.say("b", "stop")
    assert (scene.said, scene.sink.error) == ("ab", None)
    assert scene.sink.text.endswith("data: [DONE]\n\n")


async def test_a_failure_before_acceptance_is_raised_with_nothing_written():
    scene = Scene()
    scene.order.error = unavailable("No worker", "no_worker")
    await scene.news()
    with pytest.raises(ApiError, match="No worker"):
        await scene.task
    assert (scene.sink.media_type, scene.sink.chunks) == (None, [])


async def test_a_failure_after_acceptance_is_an_error_event_after_the_text_so_far():
    scene = Scene()
    await scene.accept()
    scene.order.error = unavailable("No worker", "no_worker")
    await scene.say("a")
    assert (scene.said, scene.sink.error.code) == ("a", "no_worker")
    assert objects_in(scene.sink.text)[-1]["error"]["code"] == "no_worker"


async def test_nothing_is_rendered_for_a_reader_that_is_behind_and_nothing_is_lost():
    scene = Scene()
    await scene.accept()
    scene.sink.is_reading.clear()
    for letter in "abc":
        await scene.say(letter)
    await scene.say("d", "stop")
    assert scene.said == "a"
    scene.sink.is_reading.set()
    await scene.task
    assert scene.said == "abcd"


async def test_an_unstreamed_reply_is_sent_whole_at_the_end():
    scene = Scene(stream=False)
    await scene.accept()
    await scene.say("a")
    assert scene.sink.chunks == []
    await scene.say("b", "stop")
    [whole] = objects_in(scene.sink.text)
    assert (whole["choices"][0]["text"], whole["usage"]["completion_tokens"]) == ("ab", 2)


async def test_a_silent_stream_gets_keep_alives():
    scene = Scene(keep_alive_seconds=0.002)
    await scene.accept()
    async with asyncio.timeout(60):
        while not scene.sink.chunks:
            await asyncio.sleep(0.001)
    assert scene.sink.chunks[0].startswith(b":")
    await scene.say("a", "stop")
    assert scene.sink.has_ended


@pytest.mark.parametrize("breaks", [("event", 1), ("event", 2), ("event", 3), ("event", 4), ("end", 1)])
@pytest.mark.parametrize("ending", [{"max_tokens": 3}, {"stop": "c"}, {}], ids=["limit", "stop", "engine"])
async def test_an_encoder_that_raises_ends_the_stream_with_an_error_event(breaks, ending, caplog):
    if "stop" in ending and breaks == ("event", 4):
        ending = {"stop": "c", "include_stop_str_in_output": True}
    scene = Scene(breaks=breaks, **ending)
    await scene.accept()
    await scene.say("a")
    await scene.say("b")
    await scene.say("c", None if ending else "stop")
    assert scene.sink.error.status == 500
    assert objects_in(scene.sink.text)[-1]["error"]["code"] == "internal_error"
    assert "abc".startswith(scene.said)
    assert "a bug" in caplog.text


async def test_a_keep_alive_that_raises_ends_the_stream_with_an_error_event():
    scene = Scene(breaks=("keep_alive", 1), keep_alive_seconds=0.002)
    await scene.accept()
    await asyncio.wait_for(scene.task, 60)
    assert scene.sink.error.status == 500
