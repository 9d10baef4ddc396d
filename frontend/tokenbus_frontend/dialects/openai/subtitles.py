"""A transcript with times. Its segments are the windows that the worker cut the audio into."""

import html
import zlib
from dataclasses import dataclass

from tokenbus_frontend.output.transcript import WindowEnd
from tokenbus_frontend.pipeline.dialect import Json
from tokenbus_frontend.request.events import Event


@dataclass
class Segment:
    start: float
    end: float
    text: str
    token_ids: list[int]


def segments_of(events: list[Event]) -> list[Segment]:
    """A window in which nothing is said has none."""
    segments: list[Segment] = []
    said: list[Event] = []
    start = 0.0
    for event in events:
        if not isinstance(event, WindowEnd):
            said.append(event)
            continue
        if text := "".join([each.text for each in said]):
            segments.append(
                Segment(start, event.seconds, text, [id for each in said for id in each.token_ids])
            )
        start, said = event.seconds, []
    return segments


def verbose_segment(index: int, segment: Segment, temperature: float) -> Json:
    data = segment.text.encode()
    return {
        "id": index,
        "seek": round(segment.start * 100),
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "tokens": segment.token_ids,
        "temperature": temperature,
        "compression_ratio": len(data) / len(zlib.compress(data)),
        # Not measured, but typed clients require numbers. At these, no filter drops a segment.
        "avg_logprob": 0.0,
        "no_speech_prob": 0.0,
    }


def srt(segments: list[Segment]) -> str:
    return "".join(
        [f"{number}\n{_times(each, ',')}\n{_line(each)}\n\n" for number, each in enumerate(segments, 1)]
    )


def vtt(segments: list[Segment]) -> str:
    cues = [f"{_times(each, '.')}\n{html.escape(_line(each), quote=False)}\n\n" for each in segments]
    return "WEBVTT\n\n" + "".join(cues)


def _line(segment: Segment) -> str:
    """A blank line would end the cue, and an arrow would begin another."""
    return " ".join(segment.text.replace("-->", "-- >").split())


def _times(segment: Segment, point: str) -> str:
    def clock(time: float) -> str:
        seconds, milliseconds = divmod(round(time * 1000), 1000)
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{point}{milliseconds:03}"

    return f"{clock(segment.start)} --> {clock(segment.end)}"
