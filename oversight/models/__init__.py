"""One file for each feature that keeps rows of its own."""

from oversight.models.reconciliation import Movement, Progress

__all__ = [
    "Movement",
    "Progress",
]
