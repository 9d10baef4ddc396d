"""Reads output as it arrives. Each reader of calls is a generator that yields when it needs more bytes."""
