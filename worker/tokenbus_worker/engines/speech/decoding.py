"""Decodes an audio file from memory, a frame at a time. It blocks, so run it in a thread."""

import gc
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, groupby

import av
import numpy as np
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.filter import Graph
from numpy.typing import NDArray

from tokenbus_worker.engines.checks import Refusal

Samples = NDArray[np.int16]

_FORMATS = "wav, mp3, m4a, flac, ogg or webm"
_CODEC_FAMILIES = ("pcm_", "adpcm_", "mp2", "mp3", "aac", "alac", "flac", "vorbis", "opus", "libopus")
_TELEPHONE_AND_VIDEO_CODECS = ("gsm", "amr", "speex", "ac3", "eac3")
_CODECS = [
    name for name in av.codecs_available if name.startswith(_CODEC_FAMILIES + _TELEPHONE_AND_VIDEO_CODECS)
]
_OPTIONS = {
    # Playlists and the like name other files and URLs, which FFmpeg would open.
    "format_whitelist": "wav,mp3,mov,flac,ogg,matroska",
    "protocol_whitelist": "none",
    # FFmpeg would decode a picture of any size just to describe it.
    "codec_whitelist": ",".join(_CODECS),
}
# Outside of these, resampling one frame can take gigabytes.
_RATES = range(1000, 768_001)
_MOST_PACKETS_PER_SECOND = 1000
# FFmpeg mixes only channels whose places around the listener it knows.
_MOST_PLACED_CHANNELS = 8


def check_length(data: bytes, most_seconds: float) -> None:
    """Far quicker than decoding. Headers may lack the length, or be wrong, so this adds up the packets."""
    with _opened(data) as (container, stream):
        tick, ticks, size = float(stream.time_base or 0), 0, 0
        for count, packet in enumerate(container.demux(stream)):
            ticks += packet.duration or 0
            size += packet.size
            # Encoders pad the end. Decoding gives the exact length.
            if ticks * tick > most_seconds + 1 or count > (most_seconds + 1) * _MOST_PACKETS_PER_SECOND:
                raise _too_long(most_seconds)
            if size > 2 * len(data):
                raise _refusal("The audio is corrupt: its index lists more than the file holds")


def decode(data: bytes, rate: int, most_seconds: float) -> Iterator[Samples]:
    """The first audio track in mono, as pieces of any length."""
    with _opened(data) as (container, stream):
        frames = _frames(container, stream, most_seconds)
        # Files that were joined end to end may change their format midway.
        for (_, channels, _), run in groupby(frames, _format_of):
            for frame in _converted(
                _mixable(run, channels), av.AudioResampler("s16", "mono", rate, frame_size=rate)
            ):
                yield np.asarray(frame.to_ndarray()[0], np.int16)


def _format_of(frame: av.AudioFrame) -> tuple[int, int, str]:
    return frame.sample_rate, frame.layout.nb_channels, f"{frame.layout.name} {frame.format.name}"


def _converted(frames: Iterator[av.AudioFrame], resampler: av.AudioResampler) -> Iterator[av.AudioFrame]:
    try:
        for frame in chain(frames, [None]):
            yield from resampler.resample(frame)
    finally:
        _release(resampler)


def _release(resampler: av.AudioResampler) -> None:
    """Its graph has threads and buffers, and a reference cycle keeps it until a full collection.

    Beside vLLM's many objects, that can be thousands of clips away. PyAV has no way to close it.
    """
    graphs = [part for part in gc.get_referents(resampler) if isinstance(part, Graph)]
    for filters in gc.get_referents(*graphs):
        if isinstance(filters, list | dict):
            filters.clear()


def _mixable(frames: Iterator[av.AudioFrame], channels: int) -> Iterator[av.AudioFrame]:
    if channels <= _MOST_PLACED_CHANNELS:
        yield from frames
        return
    for frame in _converted(frames, av.AudioResampler("s16")):
        mean = frame.to_ndarray().reshape(1, frame.samples, -1).mean(axis=2).astype(np.int16)
        mono = av.AudioFrame.from_ndarray(mean, "s16", "mono")
        mono.sample_rate = frame.sample_rate
        yield mono


def _frames(container: InputContainer, stream: AudioStream, most_seconds: float) -> Iterator[av.AudioFrame]:
    seconds, packets, broken = 0.0, 0, 0
    for packet in container.demux(stream):
        packets += 1
        try:
            frames = stream.decode(packet)
        except av.InvalidDataError:
            broken += 1
            continue
        for frame in frames:
            if frame.sample_rate not in _RATES:
                raise _refusal(f"The sample rate must be from {_RATES[0]} to {_RATES[-1]} Hz")
            seconds += frame.samples / frame.sample_rate
            if round(seconds, 3) > most_seconds:
                raise _too_long(most_seconds)
            # The resampler would follow gaps and jumps in the clock.
            frame.pts = None
            yield frame
    # A stray tag or a last packet that was cut off is common, and costs no word.
    if broken > 2 + packets // 100:
        raise _refusal(f"The audio is corrupt: {broken} of its {packets} packets cannot be decoded")


@contextmanager
def _opened(data: bytes) -> Iterator[tuple[InputContainer, AudioStream]]:
    try:
        container = av.open(io.BytesIO(data), "r", container_options=_OPTIONS, metadata_errors="ignore")
    except (av.FFmpegError, ValueError, OSError, OverflowError):
        raise _refusal(f"The file is corrupt, or is not {_FORMATS}") from None
    with container:
        if not container.streams.audio:
            raise _refusal("The file has no audio track")
        stream = container.streams.audio[0]
        if stream.codec_context is None or stream.codec_context.name not in _CODECS:
            raise _refusal(f"The audio's codec is not supported; send ordinary {_FORMATS}")
        try:
            yield container, stream
        except (av.FFmpegError, ValueError, OSError, OverflowError, IndexError) as error:
            raise _refusal(f"The audio is corrupt: {getattr(error, 'strerror', None) or error}") from None


def _too_long(most_seconds: float) -> Refusal:
    return _refusal(f"The audio is longer than {most_seconds:g} seconds, the limit of --max-audio-seconds")


def _refusal(message: str) -> Refusal:
    return Refusal(message, "file")
