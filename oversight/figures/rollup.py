"""Following the audit log. A batch is counted in the commit that moves the position, so each event is counted once."""

from datetime import date, datetime, timedelta

from django.db import transaction

from common import sql
from oversight.figures.caps import recount_caps
from oversight.figures.tallying import FORGET_SUBJECTS, TALLY
from oversight.figures.violations import report_unapproved_starts
from oversight.models.figures import RollupPosition
from oversight.sampling.draw import draw

BATCH = 50_000  # audit entries
# A page's last report of time in view leaves the browser with the vote, and can arrive after it.
LAST_REPORT = timedelta(seconds=5)
CAPS_SETTLE = timedelta(days=2)

# A bitmap scan would find each vote's predecessor by reading and sorting all of them.
_PREPARE = "SELECT gate_now(), set_config('enable_bitmapscan', 'off', true)"
_LAST_READY = """
SELECT seq FROM audit_entry WHERE seq > $1 AND seq <= $2 AND NOT (at > $3 AND at <= $4) ORDER BY seq DESC LIMIT 1
"""


def catch_up(leaving: timedelta = timedelta()) -> None:
    """Count everything in the log, but for the last `leaving` of it."""
    while _next_batch(leaving):
        pass


def keep_up() -> None:
    catch_up(leaving=LAST_REPORT)


def sample_until() -> datetime | None:
    return RollupPosition.objects.values_list("sample_until", flat=True).first()


@transaction.atomic
def _next_batch(leaving: timedelta) -> bool:
    """True if there may be more."""
    position, _ = RollupPosition.objects.select_for_update().get_or_create(pk=1)
    after, now = position.seq, sql.value(_PREPARE)
    upto: int | None = sql.value(_LAST_READY, after, after + BATCH, now - leaving, now)
    if upto is None:
        return False
    sql.rows(TALLY, after, upto)
    sql.rows(FORGET_SUBJECTS, after, upto)
    draw(after, upto, now)
    recount_caps(since=position.caps_counted_on - CAPS_SETTLE if position.caps_counted_on else date.min)
    position.seq, position.caps_counted_on = upto, now.date()
    position.save(update_fields=["seq", "caps_counted_on"])
    report_unapproved_starts(after, upto)  # last, since an incident takes the chain's lock
    return upto == after + BATCH
