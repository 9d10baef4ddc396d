"""Modules that have moved since they were released. The old path imports the same module."""

MOVED = {"tokenbus.up.reaper": "tokenbus_protocol.process.reaper"}
