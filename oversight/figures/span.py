from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Self

WEEK = timedelta(weeks=1)


@dataclass(frozen=True)
class Span:
    """The weeks from `first` to `last`, each named by its Monday in UTC, for one tool or for all."""

    first: date
    last: date
    tool: str | None = None

    @classmethod
    def up_to(cls, now: datetime, weeks: int, tool: str | None = None) -> Self:
        today = now.astimezone(UTC).date()
        monday = today - timedelta(days=today.weekday())
        return cls(monday - (weeks - 1) * WEEK, monday, tool)

    @property
    def weeks(self) -> list[date]:
        return [self.first + number * WEEK for number in range((self.last - self.first) // WEEK + 1)]

    @property
    def start(self) -> datetime:
        return datetime.combine(self.first, time(), UTC)
