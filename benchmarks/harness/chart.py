"""A summary as an SVG chart: for each program, a bar from 1 to the best peer's time over mlc's, on a log scale.

It has no background, and its colours are mid-tones that read on a white page and on a dark one.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from harness.report import MODELS, number
from harness.summary import Summary, mean

INK, FASTER, SLOWER = "#737d88", "#2f81f7", "#d9730d"
WIDTH, TOP, LINE, BAR = 880, 80, 19, 12
NAMES, FIGURES = 140, 64  # the room on each side of a column's bars

Groups = Mapping[str, Mapping[str, float]]  # ratios, by heading and then by program


def text(x: float, y: float, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{escape(content, quote=False)}</text>'


def times(ratio: float) -> str:
    return f"{ratio:.2f}" if ratio < 9.995 else f"{ratio:.0f}"


def lines(groups: Groups) -> int:
    return sum(len(ratios) + 2 for ratios in groups.values()) - 1


def octaves(groups: Groups) -> tuple[float, float]:
    """The span of a column's axis, which always holds a half and two."""
    logarithms = [math.log2(ratio) for ratios in groups.values() for ratio in ratios.values()]
    return min(-1, *logarithms), max(1, *logarithms)


def column(groups: Groups, left: float, octave: float) -> Iterator[str]:
    low, high = octaves(groups)
    origin, y = left + NAMES - low * octave, TOP
    ticks = [k for k in range(math.ceil(low), math.floor(high) + 1) if octave > 28 or k % 2 == 0]
    for heading, ratios in groups.items():
        yield text(left, y, heading, 'font-weight="bold"')
        for k in ticks:
            path = f"M{origin + k * octave:.1f} {y + 6}v{LINE * len(ratios)}"
            yield f'<path d="{path}" stroke="{INK}" stroke-opacity="{0.18 if k else 1}"/>'
        for name, ratio in ratios.items():
            y += LINE
            start, end = sorted([origin, origin + math.log2(ratio) * octave])
            box = f'x="{start:.1f}" y="{y - BAR + 2}" width="{end - start:.1f}" height="{BAR}"'
            yield text(left, y, name)
            yield f'<rect {box} fill="{FASTER if ratio >= 1 else SLOWER}"/>'
            yield text(end + 5, y, times(ratio))
        y += 2 * LINE
    for k in ticks:
        yield text(origin + k * octave, y - LINE + 2, f"{2.0**k:g}", 'text-anchor="middle" font-size="11"')


def draw(summary: Summary) -> str:
    groups: list[tuple[str, dict[str, float]]] = []
    for group, members in (summary.groups | {MODELS: summary.models}).items():
        if (found := mean(members)) is None:
            continue
        average = f": geometric mean {number(found.value)}" if found.count > 1 else ""
        heading = f"{MODELS}, against their own runtimes" if group == MODELS else group + average
        groups.append((heading, {series.name: ratio for series in members if (ratio := series.ratio())}))
    if not groups:
        raise ValueError("nothing to draw: no program was timed for both mlc and a peer")
    splits: list[Sequence[Groups]] = [(dict(groups[:k]), dict(groups[k:])) for k in range(1, len(groups))]
    columns = min(splits, key=lambda halves: max(map(lines, halves)), default=[dict(groups)])
    spans = [high - low for low, high in map(octaves, columns)]
    octave = (WIDTH - len(columns) * (NAMES + FIGURES)) / sum(spans)  # in pixels, the same in both columns
    title = "How many times as fast mlc is as the fastest peer on each program"
    shapes = [
        f"<title>{title}</title>",
        text(8, 22, title, 'font-size="16" font-weight="bold"'),
        text(8, 43, f"Log scale; below 1, mlc is slower. {summary.machine}."),
    ]
    left = 8.0
    for part, span in zip(columns, spans, strict=True):
        shapes += column(part, left, octave)
        left += NAMES + span * octave + FIGURES
    height = TOP + LINE * max(map(lines, columns)) + 12
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    style = f'font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" role="img" {size} {style}>', *shapes, "</svg>\n"])
