"""Responses that go on without their client and their frontend. See docs/background.md."""
