"""The HTTP side: APIs, text and policy. It never imports torch or vLLM."""

from tokenbus_frontend.aliases import MOVED
from tokenbus_protocol.old_paths import keep_importable

keep_importable(MOVED)
