"""Modules that have moved since they were released. The old path imports the same module."""

MOVED = {
    "tokenbus_worker.engines.vllm.reaper": "tokenbus_protocol.process.reaper",
    "tokenbus_worker.speech": "tokenbus_worker.engines.speech",
    "tokenbus_worker.speech.decoders": "tokenbus_worker.engines.speech.decoders",
    "tokenbus_worker.speech.decoding": "tokenbus_worker.engines.speech.decoding",
    "tokenbus_worker.speech.recognizer": "tokenbus_worker.engines.speech.recognizer",
    "tokenbus_worker.speech.transcription": "tokenbus_worker.engines.speech.transcription",
    "tokenbus_worker.speech.windows": "tokenbus_worker.engines.speech.windows",
}
