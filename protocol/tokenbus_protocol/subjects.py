"""The NATS subjects of one namespace. Model names are not safe in subjects, so none appears here."""

import re
import secrets

from tokenbus_protocol.errors import StartupError


def new_process_id() -> str:
    return secrets.token_hex(6)


class Subjects:
    def __init__(self, namespace: str) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", namespace):
            raise StartupError(f"--namespace takes 1 to 64 letters, digits, '_' or '-', not {namespace!r}")
        self.namespace = namespace
        self.hello = f"{namespace}.hello"
        self.heartbeats = f"{namespace}.heartbeats"
        self.cache_updates = f"{namespace}.cache"
        self.spending = f"{namespace}.spending"
        self.usage_pages = f"{namespace}.pages"

    def worker(self, worker: str) -> str:
        return f"{self.namespace}.worker.{worker}"

    def frontend(self, frontend: str) -> str:
        return f"{self.namespace}.frontend.{frontend}.in"

    def bounce(self, frontend: str, worker: str, serial: int) -> str:
        return f"{self.namespace}.frontend.{frontend}.bounce.{worker}.{serial}"

    def frontend_and_bounces(self, frontend: str) -> str:
        """One subscription for both, so a bounce cannot overtake a worker's last tokens."""
        return f"{self.namespace}.frontend.{frontend}.>"

    @staticmethod
    def parse_bounce(subject: str) -> tuple[str, int]:
        """The worker that did not listen, and the serial of the message that it missed."""
        _, worker, serial = subject.rsplit(".", 2)
        return worker, int(serial)
