"""Gives each byte of the output a role, by walking a format's regions."""

from collections import deque
from collections.abc import Mapping

from tokenbus_protocol.formats.reading.cursor import LONGEST_MARKER
from tokenbus_protocol.formats.reading.reader import CallReader
from tokenbus_protocol.formats.reading.regions import Region
from tokenbus_protocol.formats.reading.roles import Role, Verdict
from tokenbus_protocol.formats.schemas import Tool


class Splitter:
    """Appends to `verdicts` a role and a length for each stretch of bytes, in order, once it is certain."""

    __slots__ = ("_after_malformed", "_blank", "_call", "_partial", "_tools", "fresh", "region", "verdicts")

    def __init__(self, region: Region, fresh: bool = False, tools: Mapping[str, Tool] | None = None) -> None:
        self.region = region
        # Whether a marker opened the region and only whitespace has followed.
        self.fresh = fresh
        self.verdicts: deque[Verdict] = deque()
        # Undecided: so many bytes of whitespace, and after them what may be the start of a marker.
        self._blank = 0
        self._partial = b""
        self._tools = tools or {}
        # While a call is being read, `region` is the one that will follow it.
        self._call: CallReader | None = None
        self._after_malformed = region

    def push(self, data: bytes, *, final: bool = False, cut: bool = False) -> None:
        """`cut` says that the output is final because of the token limit."""
        data, self._partial = self._partial + data, b""
        while data or self._call:
            if self._call is None:
                data = self._step(data, final)
                continue
            rest = self._call.push(data, final=final, cut=cut)
            if rest is None:
                return
            if self._call.failed:
                self.region, self.fresh = self._after_malformed, False
            data, self._call = rest, None
        if final:
            self._decide(self.region.role, 0)

    def _step(self, data: bytes, final: bool) -> bytes:
        """Read up to the end of the current region, and return the rest."""
        region = self.region
        if self.fresh or region.otherwise:
            rest = data.lstrip()
            self._blank += len(data) - len(rest)
            if not region.otherwise:
                self._decide(region.padding, 0)
            if not (data := rest):
                return b""
            self.fresh = False
        match = None
        if region.pattern is not None:
            find = region.pattern.match if region.otherwise else region.pattern.search
            match = find(data, partial=not final)
        if match is None or match.start() == match.end():
            return self._unmarked(data)
        if match.partial and len(data) - match.start() > LONGEST_MARKER:
            return self._unmarked(data)
        self._body(data[: match.start()])
        way = None if match.partial else region.exit_of(match)
        if way is None or (way.marker.may_grow and match.end() == len(data) and not final):
            self._partial = data[match.start() :]
            return b""
        if way.call is None or region.role is Role.SEPARATOR:
            self._decide(region.padding, 0)
        if way.call is None:
            self._decide(way.role, match.end() - match.start())
        else:
            syntax, self._after_malformed = way.call
            self._call = CallReader(
                syntax, self._tools, self.verdicts, self._blank, match, self._after_malformed.role
            )
            self._blank = 0
        self.region, self.fresh = way.target, True
        return data[match.end() :]

    def _unmarked(self, data: bytes) -> bytes:
        region = self.region
        if region.otherwise:
            self._decide(region.role, 0)
            self.region = region.otherwise
            return data
        if region.exits:
            self._body(data)
        else:
            self._decide(region.role, len(data))
        return b""

    def _body(self, data: bytes) -> None:
        """Whitespace at the end waits, since it is only padding if a marker comes next."""
        solid = len(data.rstrip())
        if solid:
            self._decide(self.region.role, solid)
        self._blank += len(data) - solid

    def _decide(self, role: Role, length: int) -> None:
        """Give a role to the waiting whitespace and the `length` bytes after it."""
        if length := self._blank + length:
            self.verdicts.append((role, length))
            self._blank = 0
