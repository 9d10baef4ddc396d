"""The wire contract: all that frontends and workers share."""

from tokenbus_protocol.aliases import MOVED
from tokenbus_protocol.old_paths import keep_importable

keep_importable(MOVED)
