import logging

from audit import checkpoints
from common.errors import Refusal
from common.jobs import Job

log = logging.getLogger(__name__)
_last_refusal: list[str] = []


def sign_checkpoint() -> None:
    try:
        checkpoints.sign_head()
        _last_refusal.clear()
    except Refusal as refusal:
        if _last_refusal != [str(refusal)]:  # It will be the same every second, until somebody acts.
            _last_refusal[:] = [str(refusal)]
            log.error("%s", refusal)


JOBS = [Job(sign_checkpoint, every_seconds=1)]
