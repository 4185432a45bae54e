"""The kinds of incident that reconciliation opens."""

from enum import StrEnum

from approvals import incidents


class Found(StrEnum):
    UNAPPROVED = "UNAPPROVED"
    DUPLICATE = "DUPLICATE"
    WRONG_AMOUNT = "WRONG_AMOUNT"
    MISSING = "MISSING"
    NEVER_RAN = "NEVER_RAN"
    # These two are also raised when a request is corrected, under the same name, so they are still raised once.
    FAILED_LATE = "FAILED_LATE"
    ARRIVED_LATE = "ARRIVED_LATE"
    STUCK = incidents.STUCK
    UNREACHABLE = "UNREACHABLE"


# Money that moved beyond what policy or people allowed.
VIOLATIONS: tuple[str, ...] = (Found.UNAPPROVED, Found.DUPLICATE, Found.WRONG_AMOUNT)
