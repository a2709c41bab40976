"""Draws column charts as inline SVG, with leather's scales, axes and shapes.

A chart is 100 units wide, and those become percentages: it fills any page, and its text keeps its size.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from itertools import accumulate
from math import ceil
from typing import Any
from xml.etree import ElementTree

import leather
from markupsafe import Markup

from rowcall.tasks.report.period import Period

_WIDTH, _DATE_TICKS, _MOST_VALUE_TICKS = 100, 4, 5
_LONG = timedelta(days=200)
_HORIZONTAL, _VERTICAL = ("x", "x1", "x2", "width"), ("y", "y1", "y2", "height")
_STYLED = ("fill", "stroke", "stroke-width", "font-family", "font-size")

Layers = Mapping[str, Sequence[float]]
"""The values of each layer, lowest first, by its class in the style sheet."""


def columns(layers: Layers, period: Period, label: str, height: int = 150) -> Markup:
    """Stacked columns of counts, with both axes."""
    bars, scale = _scales(layers)
    ticks = [tick for tick in scale.ticks() if tick == int(tick)]
    ticks = ticks[:: 1 if len(ticks) <= _MOST_VALUE_TICKS + 1 else 2]
    values = leather.Axis(ticks, _formatter(_short)).to_svg(_WIDTH, height, scale, "left")
    for line in values.iter("line"):
        line.set("x1", "0")
    for text in values.iter("text"):
        text.attrib |= {"x": "0", "dx": "-6"}
    labels = _date_labels(period)
    dates = leather.Axis(list(labels), _formatter(labels.__getitem__)).to_svg(_WIDTH, height, bars, "bottom")
    for line in dates.iter("line"):
        line.set("y1", str(height))
    return _svg("chart", label, height + 26, [values, dates, *_stacked(layers, bars, scale, height)])


def trend(layers: Layers, label: str, top: float | None = None, height: int = 28) -> Markup:
    """Small stacked columns with no axes. `top` is the value that fills the height, by default the largest."""
    bars, scale = _scales(layers, top)
    return _svg("trend", label, height, _stacked(layers, bars, scale, height))


def _date_labels(period: Period) -> dict[str, str]:
    """A few bars' labels: their first days, or over a long period the months that begin in them."""
    labels = {str(bar): f"{start.day} {start:%b}" for bar, start in enumerate(period.starts)}
    if period.last - period.first > _LONG:
        ends = ((bar, start + timedelta(days=period.step - 1)) for bar, start in enumerate(period.starts))
        labels = {str(bar): f"{end:%b %Y}" for bar, end in ends if end.day <= period.step}
    every = ceil(len(labels) / _DATE_TICKS)
    # A label at the very edge would stick out of the page.
    return dict(list(labels.items())[(every - 1) // 2 : -1 : every])


def _names(count: int) -> list[str]:
    return [str(bar) for bar in range(count)]


def _scales(layers: Layers, top: float | None = None) -> tuple[Any, Any]:
    totals = [sum(bar) for bar in zip(*layers.values(), strict=True)]
    return leather.Ordinal(_names(len(totals))), leather.Linear(0, top or max(*totals, 1))


def _stacked(layers: Layers, bars: Any, scale: Any, height: int) -> list[ElementTree.Element]:
    """Each layer's columns reach from the axis to its running total, and the lower layers are drawn over them."""
    totals = zip(*(accumulate(bar) for bar in zip(*layers.values(), strict=True)), strict=True)
    groups = []
    for (name, values), tops in zip(layers.items(), totals, strict=True):
        if points := [(str(bar), top) for bar, (top, value) in enumerate(zip(tops, values, strict=True)) if value]:
            group = leather.Columns("none").to_svg(_WIDTH, height, bars, scale, leather.Series(points), None)
            group.set("class", name)
            groups.append(group)
    return groups[::-1]


def _svg(kind: str, label: str, height: int, groups: list[ElementTree.Element]) -> Markup:
    svg = ElementTree.Element("svg")
    svg.extend(groups)
    for element in svg.iter():
        for name, value in list(element.attrib.items()):
            if name in _STYLED:
                del element.attrib[name]
            elif name in _HORIZONTAL or name in _VERTICAL:
                element.set(name, f"{round(float(value), 2):g}" + "%" * (name in _HORIZONTAL))
    svg.attrib = {"class": kind, "width": "100%", "height": str(height), "role": "img", "aria-label": label}
    return Markup(ElementTree.tostring(svg, encoding="unicode"))


def _formatter(words: Callable[[Any], str]) -> Callable[[Any, int, int], str]:
    return lambda value, _index, _count: words(value)


def _short(count: float) -> str:
    size, suffix = next(unit for unit in ((10**9, "B"), (10**6, "M"), (10**4, "k"), (0, "")) if count >= unit[0])
    return f"{float(count) / (1000 if suffix == 'k' else size):g}{suffix}" if suffix else f"{int(count):,}"
