import signal
from collections.abc import Callable

from django.conf import settings

from approvals import lanes


def on_signal(stop: Callable[[], object]) -> None:
    """SIGTERM or Ctrl-C calls `stop`, and work in flight then has SHUTDOWN_SECONDS to finish."""

    def handle(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        signal.alarm(settings.SHUTDOWN_SECONDS)  # Unhandled, it ends the process, even if no supervisor is left.
        lanes.stop()
        stop()

    signal.signal(signal.SIGTERM, handle)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, handle)
