"""Celery carries wake-ups only: a lost message delays work until the next sweep, and loses none."""

from typing import Any

from celery import Celery, signals
from django.conf import settings
from django.db import connection
from kombu import Queue

EXECUTION, BACKGROUND = "execution", "background"
KEY_PREFIX = "secondkey:"


def _broker_url() -> str:
    url: str = settings.REDIS_URL
    if url.startswith("unix://"):
        return url.replace("unix://", "redis+socket://", 1).replace("?db=", "?virtual_host=")
    if url.startswith("rediss://") and "ssl_cert_reqs" not in url:
        # Kombu would otherwise accept any certificate.
        return f"{url}{'&' if '?' in url else '?'}ssl_cert_reqs=required"
    return url


def _configuration() -> dict[str, Any]:
    return {
        # These two, unlike broker_url, cannot be replaced by another project's CELERY_BROKER_URL.
        "broker_read_url": _broker_url(),
        "broker_write_url": _broker_url(),
        "broker_connection_timeout": 1,
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        "broker_channel_error_retry": True,
        "broker_transport_options": {
            "global_keyprefix": KEY_PREFIX,
            "socket_connect_timeout": 1,
            "socket_timeout": 2,
            "socket_keepalive": True,
            "max_retries": 0,
            "priority_steps": [0],
            "ack_emulation": False,
        },
        "task_publish_retry": False,
        "task_ignore_result": True,
        "task_queues": [Queue(name, routing_key=name) for name in (EXECUTION, BACKGROUND)],
        "task_default_queue": BACKGROUND,
        "worker_prefetch_multiplier": 0,
        "worker_enable_remote_control": False,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
    }


# Celery's Django fix-up is for forking pools; it would also run every system check at start.
app = Celery("secondkey", fixups=[])
app.add_defaults(_configuration)
app.set_default()
app.autodiscover_tasks(lambda: settings.INSTALLED_APPS)


@signals.task_postrun.connect
def _hand_back_connection(**_: object) -> None:
    connection.close()
