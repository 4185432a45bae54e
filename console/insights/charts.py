"""Weekly charts as SVG. Across, all is placed in percent, so a chart fits any width and its text keeps its size."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import count, pairwise
from math import ceil
from typing import NamedTuple

from django.utils.html import escape
from django.utils.safestring import SafeString

from console.insights import numbers

TOP, BASE, HEIGHT = 10, 154, 178  # pixels down
MOST_STEPS, MOST_DATES = 4, 4
MOST_DOTS = 26


class Series(NamedTuple):
    name: str
    colour: str  # a class in static/insights.css
    values: Sequence[float | None]


class Scale(NamedTuple):
    say: Callable[[float | None], str]
    ticks: Callable[[float], dict[float, str]]  # from the highest value


def _steps(highest: float) -> list[int]:
    sizes = (digit * 10**power for power in count() for digit in (1, 2, 5))
    step = next(size for size in sizes if size * MOST_STEPS >= highest)
    return [step * number for number in range(max(ceil(highest / step), 1) + 1)]


def _time_ticks(highest: float) -> dict[float, str]:
    unit, size = numbers.unit_for(highest)
    return {step * size: f"{step} {unit}" if step else "0" for step in _steps(highest / size)}


def _rate_ticks(highest: float) -> dict[float, str]:
    percents = [0, 25, 50, 75, 100] if 0.6 < highest < 1.001 else _steps(highest * 100)
    return {each / 100: f"{each}%" for each in percents}


COUNTS = Scale(numbers.count, lambda highest: {step: numbers.short_count(step) for step in _steps(highest)})
RATES = Scale(numbers.percent, _rate_ticks)
TIMES = Scale(numbers.duration, _time_ticks)


@dataclass
class Chart:
    title: str
    note: str
    weeks: Sequence[date]
    series: Sequence[Series]
    scale: Scale = COUNTS
    lines: bool = False  # else stacked columns
    if_empty: str = "None in these weeks."

    @property
    def is_empty(self) -> bool:
        return not any(value is not None if self.lines else value for each in self.series for value in each.values)

    def svg(self) -> SafeString:
        by_week = [[value or 0 for value in week] for week in zip(*(each.values for each in self.series), strict=True)]
        ticks = self.scale.ticks(max(map(max if self.lines else sum, by_week)))
        ceiling = max(ticks)

        def down(value: float) -> float:
            return round(BASE - (BASE - TOP) * value / ceiling, 1)

        parts = [
            *(_grid_line(down(value), label) for value, label in ticks.items()),
            *self._weeks(),
            '<g class="marks">',
            *(self._lines(down) if self.lines else self._columns(down)),
            "</g>",
        ]
        spoken = escape(f"{self.title}, by week. {self._said(len(self.weeks) - 1)}")
        return SafeString(
            f'<svg role="img" aria-label="{spoken}" width="100%" height="{HEIGHT}">{"".join(parts)}</svg>'
        )

    def _across(self, place: float) -> str:
        return f"{100 * place / len(self.weeks):.2f}%"

    def _said(self, place: int) -> str:
        week = self.weeks[place]
        values = ", ".join(f"{each.name} {self.scale.say(each.values[place])}" for each in self.series)
        return f"Week of {week.day} {week:%b}{' so far' * (week == self.weeks[-1])}: {values}"

    def _weeks(self) -> Iterator[str]:
        """A band for each, which gives its numbers when pointed at, and a date under some."""
        every, last = ceil(len(self.weeks) / MOST_DATES), len(self.weeks) - 1
        for place, week in enumerate(self.weeks):
            yield (
                f'<rect class="week" x="{self._across(place)}" width="{self._across(1)}" y="{TOP}" '
                f'height="{BASE - TOP}"><title>{escape(self._said(place))}</title></rect>'
            )
            if (last - place) % every == 0:
                x = self._across(place + 0.5)
                yield f'<text x="{x}" y="{HEIGHT - 6}" text-anchor="middle">{week.day} {week:%b}</text>'

    def _columns(self, down: Callable[[float], float]) -> Iterator[str]:
        for place in range(len(self.weeks)):
            across, below = f'x="{self._across(place + 0.22)}" width="{self._across(0.56)}"', 0.0
            for each in self.series:
                if value := each.values[place]:
                    top, height = down(below + value), max(down(below) - down(below + value) - 1, 1)
                    yield f'<rect class="{each.colour}" {across} y="{top}" height="{height:.1f}" rx="1.5"/>'
                    below += value

    def _lines(self, down: Callable[[float], float]) -> Iterator[str]:
        radius = 3 if len(self.weeks) <= MOST_DOTS else 1.75
        for number, each in enumerate(self.series):
            points = [
                None if value is None else (self._across(place + 0.5), down(value))
                for place, value in enumerate(each.values)
            ]
            yield f'<g class="{each.colour} stroke-{number}">'
            for start, end in pairwise(points):
                if start and end:
                    yield f'<line x1="{start[0]}" y1="{start[1]}" x2="{end[0]}" y2="{end[1]}"/>'
            yield from (f'<circle cx="{x}" cy="{y}" r="{radius}"/>' for x, y in filter(None, points))
            yield "</g>"


def _grid_line(y: float, label: str) -> str:
    return (
        f'<line class="grid" x2="100%" y1="{y}" y2="{y}"/><text x="-8" y="{y}" dy="4" text-anchor="end">{label}</text>'
    )
