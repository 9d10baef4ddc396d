"""The keys in force, as their file changes."""

import logging
from pathlib import Path

from tokenbus_frontend.edge.followed_file import FollowedFile
from tokenbus_frontend.edge.keys import Keys, parse_keys

logger = logging.getLogger(__name__)


class KeyFile(FollowedFile[Keys]):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "API keys", parse_keys)

    @property
    def keys(self) -> Keys:
        return self.value
