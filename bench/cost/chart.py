"""The comparison with the peers as an SVG bar chart. It has its own background, so it suits any page."""

from xml.sax.saxutils import escape

from bench.cost.report import number
from bench.cost.rows import OURS, Outcome
from bench.cost.stacks import DYNAMO, VLLM

_WIDTH, _BARS_LEFT, _BARS_WIDTH = 900, 320, 340
_TOP, _ROW_HEIGHT, _BAR_HEIGHT = 76, 62, 15
_LEGEND = ((OURS, "tokenbus", 0), (VLLM, "vLLM's Rust frontend", 105), (DYNAMO, "NVIDIA Dynamo", 285))
_STYLE = """
text { font: 13px system-ui, sans-serif; fill: #1f2328 }
.title { font-size: 17px; font-weight: 600 } .strong { font-weight: 600 } .label { text-anchor: end }
.page { fill: #fff } .tokenbus { fill: #0969da } .vLLM { fill: #d4a72c } .Dynamo { fill: #afb8c1 }
@media (prefers-color-scheme: dark) {
  text { fill: #e6edf3 } .page { fill: #0d1117 } .tokenbus { fill: #58a6ff } .Dynamo { fill: #57606a }
}
"""


def draw(outcomes: list[Outcome]) -> str:
    shown = [each for each in outcomes if each.peers]
    height = _TOP + _ROW_HEIGHT * len(shown) + 4
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" width="{_WIDTH}">',
        f"<title>Frontend cost of tokenbus, vLLM and NVIDIA Dynamo</title><style>{_STYLE}</style>",
        f'<rect class="page" width="{_WIDTH}" height="{height}" rx="8"/>',
        _text("title", 20, 30, "What the frontend costs: shorter is better"),
        _text("", 20, 54, "Each row has its own scale."),
        *(
            _bar(name, _BARS_LEFT + x, 42, _BAR_HEIGHT) + _text("", _BARS_LEFT + x + 22, 54, label)
            for name, label, x in _LEGEND
        ),
        *(_row(outcome, _TOP + _ROW_HEIGHT * index) for index, outcome in enumerate(shown)),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _row(outcome: Outcome, top: int) -> str:
    """Each peer's bar has tokenbus's share of it, so that no loss hides behind the row's stated peer."""
    figures = {OURS: outcome.ours} | outcome.peers
    scale = _BARS_WIDTH / max(figures.values())
    parts = [_text("label", _BARS_LEFT - 12, top + 29, outcome.row.label)]
    for place, (name, value) in enumerate(figures.items()):
        y = top + place * (_BAR_HEIGHT + 2)
        parts.append(_bar(name, _BARS_LEFT, y, value * scale))
        parts.append(_text("", _BARS_LEFT + value * scale + 6, y + 12, f"{number(value)} {outcome.row.unit}"))
        if name != OURS:
            kind = "label strong" if name == outcome.peer else "label"
            parts.append(_text(kind, _WIDTH - 20, y + 12, f"{outcome.ours / value:.2f} of {name}'s"))
    return "".join(parts)


def _bar(kind: str, x: float, y: float, width: float) -> str:
    return f'<rect class="{kind}" x="{x}" y="{y}" width="{width:.1f}" height="{_BAR_HEIGHT}" rx="2"/>'


def _text(kind: str, x: float, y: float, text: str) -> str:
    return f'<text class="{kind}" x="{x:.0f}" y="{y}">{escape(text)}</text>'
