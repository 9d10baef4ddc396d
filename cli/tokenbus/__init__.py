"""The `tokenbus` command."""

from tokenbus.aliases import MOVED
from tokenbus_protocol.old_paths import keep_importable

keep_importable(MOVED)
