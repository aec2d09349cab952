"""Draws learning curves as SVG: a chart for the page, or a figure that stands alone.

Styles are attributes, which every SVG program reads. The page's style sheet overrides them by class.
"""

import textwrap
from collections.abc import Iterator, Sequence
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

from gameagents.report.charts import BOTTOM, HEIGHT, LEFT, RIGHT, TOP, WIDTH, Chart
from gameagents.report.runs import ABSENT, Comparison

# After Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLORS = ("#0b7fc2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8a6fd1", "#888888")
_INK, _FAINT, _RULE, _PAPER = "#1c2230", "#5d667a", "#dde1ea", "#ffffff"
_MARGIN, _LINE_HEIGHT, _TITLE_HEIGHT = 16, 17, 28
_LINE_CHARACTERS, _TITLE_CHARACTERS = 150, 90
_CAPTION = (
    "The mean return of recent training episodes. A line is the mean of a group's runs, "
    "and its band goes from the lowest to the highest."
)


def color_of(group: int) -> str:
    return _COLORS[group % len(_COLORS)]


def inline_chart(chart: Chart) -> str:
    name = {"aria-label": f"Return against {chart.x_label.lower()}"}
    svg = Element("svg", name, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img")
    _draw_chart(svg, chart)
    return tostring(svg, encoding="unicode")


def as_svg(comparisons: Sequence[Comparison]) -> str:
    """For each game, from the top: its title, its charts side by side, and their legend."""
    svg = Element("svg", {"font-family": "Helvetica, Arial, DejaVu Sans, sans-serif"})
    _add(svg, "title", "Learning curves: " + ", ".join(comparison.title for comparison in comparisons))
    _add(svg, "rect", width="100%", height="100%", fill=_PAPER)
    y = 0
    for comparison in comparisons:
        for line in textwrap.wrap(comparison.title, _TITLE_CHARACTERS):
            y += _TITLE_HEIGHT
            _add(svg, "text", line, x=_MARGIN, y=y, fill=_INK, font_size=18, font_weight="bold")
        charts, y = comparison.learning_curves(), y + _MARGIN // 2
        for place, chart in enumerate(charts):
            _draw_chart(_add(svg, "g", transform=f"translate({_MARGIN + place * WIDTH} {y})"), chart)
        y += HEIGHT if charts else 0
        for group, entry in enumerate(_legend(comparison)):
            _add(svg, "rect", x=_MARGIN, y=y + _LINE_HEIGHT - 9, width=10, height=10, fill=color_of(group))
            for line in textwrap.wrap(entry, _LINE_CHARACTERS):
                y += _LINE_HEIGHT
                _add(svg, "text", line, x=2 * _MARGIN, y=y, fill=_INK, font_size=12)
        caption = _CAPTION if charts else "These runs finished no episode in training, so they have no curve."
        if any(chart.changes for chart in charts):
            caption += " A dotted line starts a stage."
        y += _LINE_HEIGHT
        _add(svg, "text", caption, x=_MARGIN, y=y, fill=_FAINT, font_size=12)
        y += _MARGIN
    width = 2 * (WIDTH + _MARGIN)
    svg.attrib |= {"xmlns": "http://www.w3.org/2000/svg", "width": str(width), "height": str(y)}
    svg.set("viewBox", f"0 0 {width} {y}")
    return tostring(svg, encoding="unicode") + "\n"


def _legend(comparison: Comparison) -> Iterator[str]:
    # Another model or learner brings settings of its own, which its name already stands for.
    differing = comparison.settings(differing=True)
    differences = {name: values for name, values in differing.items() if len(set(values) - {ABSENT}) > 1}
    for index, group in enumerate(comparison.groups):
        notes = [group[0].method]
        if helpers := group[0].helpers:
            notes.append(f"helpers: {', '.join(helpers)}")
        if stages := group[0].stages:
            notes.append(f"stages on {', '.join(stage.game for stage in stages)}")
        notes += [f"{name} = {each[index]}" for name, each in differences.items() if each[index] != ABSENT]
        yield f"{', '.join(run.name for run in group)}: {'; '.join(notes)}"


def _draw_chart(parent: Element, chart: Chart) -> None:
    drawing = _add(parent, "g", fill=_FAINT, font_size=12)
    across, middle = {"x1": LEFT, "x2": RIGHT}, {"text_anchor": "middle"}
    for y, label in chart.y_ticks:
        _add(drawing, "line", class_="grid", y1=y, y2=y, stroke=_RULE, **across)
        _add(drawing, "text", label, x=LEFT - 8, y=y + 4, text_anchor="end")
    for x, label in chart.x_ticks:
        _add(drawing, "text", label, x=x, y=BOTTOM + 18, **middle)
    _add(drawing, "text", chart.x_label, x=(LEFT + RIGHT) / 2, y=HEIGHT - 4, **middle)
    _add(drawing, "text", "Return", transform=f"translate(12 {(TOP + BOTTOM) / 2}) rotate(-90)", **middle)
    rounded = {"stroke_width": 2, "stroke_linecap": "round", "stroke_linejoin": "round"}
    for group, line, band in chart.series:
        _add(drawing, "polygon", points=band, fill=color_of(group), opacity=0.18)
        _add(drawing, "polyline", points=line, fill="none", stroke=color_of(group), **rounded)
    for group, x in chart.changes:
        upright = {"x1": x, "x2": x, "y1": TOP, "y2": BOTTOM}
        _add(drawing, "line", class_="change", stroke=color_of(group), stroke_dasharray="2 3", **upright)
    for y, label in chart.levels:
        _add(drawing, "line", class_="level", y1=y, y2=y, stroke=_FAINT, stroke_dasharray="4 4", **across)
        # The halo is a text of its own, because many programs ignore paint-order.
        place = {"x": LEFT + 4, "y": y - 4, "font_size": 11}
        halo = {"class_": "halo", "stroke": _PAPER, "stroke_width": 3, "aria_hidden": "true"}
        _add(drawing, "text", label, **halo, **place)
        _add(drawing, "text", label, **place)


def _add(parent: Element, tag: str, text: str = "", /, **attributes: Any) -> Element:
    names = {name.rstrip("_").replace("_", "-"): str(value) for name, value in attributes.items()}
    element = SubElement(parent, tag, names)
    # XML has no way to hold control characters.
    element.text = "".join(letter if letter.isprintable() else "\ufffd" for letter in text)
    return element
