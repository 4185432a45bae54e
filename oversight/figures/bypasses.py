"""Attempts to get round the gate: which rule caught them, who made them, and for whom."""

from collections.abc import Iterator
from datetime import date
from typing import NamedTuple

from django.db.models import QuerySet, Sum

from oversight.figures.span import Span
from oversight.models.figures import Measure, Tally

BREAKDOWNS = {"rule": Measure.BYPASS_RULE, "actor": Measure.BYPASS_ACTOR, "subject": Measure.BYPASS_SUBJECT}
MOST_RANKED = 15


class Ranked(NamedTuple):
    name: str
    attempts: int


def most_attempts(span: Span, by: str) -> list[Ranked]:
    summed = _tallies(span, by).values_list("label").annotate(attempts=Sum("count"))
    return [Ranked(*row) for row in summed.order_by("-attempts", "label")[:MOST_RANKED]]


def every_count(span: Span) -> Iterator[tuple[date, str, str, str, int]]:
    """Week, tool, breakdown, name and attempts."""
    for by in BREAKDOWNS:
        rows = _tallies(span, by).order_by("week", "key", "label").values_list("week", "key", "label", "count")
        for week, tool, name, attempts in rows.iterator():
            yield week, tool, by, name, attempts


def _tallies(span: Span, by: str) -> QuerySet[Tally]:
    tallies = Tally.objects.filter(measure=BREAKDOWNS[by], week__range=(span.first, span.last))
    return tallies if span.tool is None else tallies.filter(key=span.tool)
