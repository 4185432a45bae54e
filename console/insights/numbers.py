"""Figures as people read them."""

NONE = "–"  # there were no cases
UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def percent(rate: float | None) -> str:
    """Never rounded to none or to all."""
    if rate is None:
        return NONE
    if 0 < rate < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= rate < 1 else f"{rate:.0%}"


def duration(seconds: float | None) -> str:
    """To two figures, which is as far as a percentile is known."""
    if seconds is None:
        return NONE
    unit, size = unit_for(seconds)
    amount = seconds / size
    return f"{round(amount, 1 if amount < 10 else None):g}\N{NO-BREAK SPACE}{unit}"


def unit_for(seconds: float) -> tuple[str, int]:
    return next(((unit, size) for unit, size in UNITS if seconds >= 1.5 * size), ("s", 1))


def count(number: float | None) -> str:
    return NONE if number is None else f"{number:,.0f}"


def short_count(number: float) -> str:
    for letter, size in (("M", 1e6), ("k", 1e3)):
        if number >= size:
            return f"{number / size:g}{letter}"
    return f"{number:g}"
