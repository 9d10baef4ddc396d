"""One engine, offered on the bus."""

from tokenbus_protocol.old_paths import keep_importable
from tokenbus_worker.aliases import MOVED

keep_importable(MOVED)
