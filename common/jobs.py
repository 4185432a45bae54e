from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    """Periodic work. An app lists its own as `JOBS` in its `jobs` module.

    It must be idempotent and find its work in PostgreSQL: a run can be lost, or repeated.
    """

    run: Callable[[], object]
    every_seconds: float

    @property
    def name(self) -> str:
        return f"{self.run.__module__}.{self.run.__name__}"
