"""A worker's life: load the model, serve it on the bus, then drain or die."""

import asyncio
import gc
import logging
import socket
import time

from prometheus_client.core import REGISTRY, Metric

from tokenbus_protocol.messages import Direct, Fault, Heartbeat, Message
from tokenbus_protocol.process import StopSignals, first_of, run_process, tick_for_ever, until
from tokenbus_protocol.process.bus import Bus
from tokenbus_protocol.process.metrics import bus_metrics, metrics_route
from tokenbus_protocol.process.tracing import open_tracer
from tokenbus_protocol.process.web import admin_server, probe_routes
from tokenbus_protocol.subjects import new_process_id
from tokenbus_worker.control import Control, own_adapters
from tokenbus_worker.desk import Desk
from tokenbus_worker.engines.load import make_engine
from tokenbus_worker.metrics import desk_metrics
from tokenbus_worker.settings import WorkerSettings

logger = logging.getLogger(__name__)

# For decoders to fetch the last prompts that a prefill worker has read.
_HANDOFF_SECONDS = 2.0


def run_worker(settings: WorkerSettings) -> int:
    """Serve until told to stop, and return the exit status."""
    return run_process(settings, lambda signals: Worker(settings, signals).run())


class Worker:
    def __init__(self, settings: WorkerSettings, signals: StopSignals) -> None:
        self._id = new_process_id()
        self._settings = settings
        self._signals = signals
        self._bus = Bus(settings, f"tokenbus worker {self._id}")
        self._tracer = open_tracer(settings, "tokenbus-worker", self._id)
        self._engine = make_engine(settings)
        self._own_adapters = own_adapters(settings.lora_modules)
        self._desk: Desk | None = None

    async def run(self) -> int:
        admin_routes = [*probe_routes(self._is_ready), metrics_route(self._metrics)]
        async with admin_server(self._settings, admin_routes):
            try:
                await first_of(self._start(), self._signals.drain.wait())
                return 0 if self._desk is None else await self._serve(self._desk)
            finally:
                await self._bus.close()
                await self._engine.stop()
                if self._tracer is not None:
                    self._tracer.close()

    async def _metrics(self) -> list[Metric]:
        # vLLM keeps its own in the global registry. The bus is not tried until the model has loaded.
        own = [] if self._desk is None else [*desk_metrics(self._desk), *bus_metrics(self._bus)]
        return [*own, *REGISTRY.collect()]

    def _is_ready(self) -> bool:
        return self._desk is not None and self._desk.is_serving

    async def _start(self) -> None:
        card = await self._engine.start()
        # A full collection would walk all that loading has left, and stall every stream.
        gc.collect()
        gc.freeze()
        desk = self._open_desk()
        control = self._control = Control(self._engine, desk, self._bus.subjects, self._bus.send)
        await control.load_own(self._own_adapters, card.names)
        await self._bus.connect()
        if self._tracer is not None:
            from tokenbus_worker.spans import Spans

            desk.spans = Spans(self._tracer, card.names[0])

        def receive(message: Message) -> None:
            control.receive(message) if type(message) is Direct else desk.receive(message)

        await self._bus.subscribe(self._bus.subjects.worker(self._id), receive)
        desk.offer(card, self._engine.capacity)
        await self._bus.subscribe(self._bus.subjects.hello, desk.receive)
        self._bus.on_reconnect = desk.announce
        self._desk = desk
        logger.info("Worker %s is serving %s", self._id, ", ".join(card.names))

    def _open_desk(self) -> Desk:
        host, engine = socket.gethostname(), self._settings.engine
        identity = Heartbeat(self._id, [], "", 0, "serving", 0, host=host, engine=engine)
        identity.role = "prefill" if self._settings.role == "prefill" else "whole"
        identity.takes_handoffs = self._settings.role == "decode"
        bus, loop = self._bus, asyncio.get_running_loop()
        return Desk(self._engine, identity, b"", bus.subjects, bus.send, time.monotonic, loop.call_soon)

    async def _serve(self, desk: Desk) -> int:
        death = asyncio.create_task(self._engine.died())
        ticks = tick_for_ever(desk.tick), tick_for_ever(self._control.tick)
        await first_of(self._drain_when_asked(desk), asyncio.shield(death), *ticks)
        if death.done():
            logger.error("The engine failed (%s): handing back %d requests", death.result(), desk.running)
            desk.hand_back(Fault("crashed", death.result()))
            desk.stop_taking_work()
            return 1
        death.cancel()
        logger.info("Drained: handing over %d requests", desk.running)
        desk.hand_back(Fault("draining"))
        return 0

    async def _drain_when_asked(self, desk: Desk) -> None:
        await self._signals.drain.wait()
        seconds = self._settings.drain_seconds
        logger.info("Draining %d requests for up to %g s", desk.running, seconds)
        desk.stop_taking_work()
        await first_of(until(lambda: not desk.running), self._signals.hurry.wait(), timeout=seconds)
        if self._settings.role == "prefill":
            await first_of(self._signals.hurry.wait(), timeout=min(seconds, _HANDOFF_SECONDS))
