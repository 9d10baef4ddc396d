"""What all requests of one frontend process share."""

from tokenbus_frontend.edge.gate import Gate
from tokenbus_frontend.fleet.fleet import Fleet
from tokenbus_frontend.http.room import Room
from tokenbus_frontend.media.documents import DocumentReader
from tokenbus_frontend.media.loader import ImageLoader
from tokenbus_frontend.observe.memory_metrics import memory_gauges
from tokenbus_frontend.observe.observer import Observer
from tokenbus_frontend.observe.request_log import RequestLog
from tokenbus_frontend.pipeline.names import Names
from tokenbus_frontend.request.memory import Memory
from tokenbus_frontend.request.template import RequestTemplate
from tokenbus_frontend.settings import FrontendSettings
from tokenbus_frontend.store.journals import Journals
from tokenbus_frontend.store.responses import ResponseStore
from tokenbus_protocol.process.bus import Bus
from tokenbus_protocol.process.open_files import open_file_limit


class Services:
    def __init__(self, settings: FrontendSettings) -> None:
        self.settings = settings
        self.template = RequestTemplate.load(settings.request_template)
        self.images = ImageLoader(settings)
        self.documents = DocumentReader(settings, self.images)
        self.fleet = Fleet(settings)
        # For all that is in JetStream. NATS stops reading a connection whose write to disk is stuck.
        self.store_bus = Bus(settings, f"tokenbus store {self.fleet.id}", label="the store's NATS")
        self.store = ResponseStore(settings, self.store_bus)
        self.journals = Journals(settings, self.store_bus, self.store.stream)
        self.gate = Gate(settings, self.fleet, self.store_bus)
        self.names = Names(settings.routes, self.fleet)
        self.memory = Memory(settings.request_memory_bytes, settings.wait_seconds)
        self.room = Room(open_file_limit())
        self.observer = Observer(settings, self.fleet, self.room)
        self.observer.sources += [lambda: memory_gauges(self.memory), self.gate.metrics, self.names.metrics]
        self.log = RequestLog(settings)
