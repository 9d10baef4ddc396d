"""The keys in force, as their file changes."""

import logging
import re
from pathlib import Path

from tokenbus_frontend.edge.followed_file import FollowedFile
from tokenbus_frontend.edge.keys import KeyFileError, Keys, key_document, parse_keys, review_keys

logger = logging.getLogger(__name__)


class KeyFile(FollowedFile[Keys]):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "API keys", parse_keys)

    @property
    def keys(self) -> Keys:
        return self.value

    def _salvage(self, content: bytes) -> bool:
        """A typo must neither hold up a revocation, nor lock out the key whose entry it is in."""
        try:
            sound, _ = review_keys(content)
            # Wherever they stand, since the typo may be in the name of a table or a field.
            named = set(re.findall(r"[0-9a-f]{64}", repr(key_document(content)).lower()))
        except (KeyFileError, RecursionError):
            return False
        keys = {digest: key for digest, key in self.value.items() if digest.hex() in named} | sound
        if keys == self.value:
            return False
        logger.warning("API keys: the file's sound entries and its deletions count even so")
        self.value = keys
        return True
