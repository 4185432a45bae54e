from celery import shared_task

from approvals import lanes
from approvals.execute import work_on


@shared_task(name="approvals.drain", queue="execution")
def drain(lane: str) -> None:
    lanes.drain(lane, work_on)
