"""Ids that every log line written inside a block carries."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from logging import LogRecord
from types import MappingProxyType

_CARRIED = "log_context"

current: ContextVar[Mapping[str, object]] = ContextVar("log_context", default=MappingProxyType({}))


@contextmanager
def log_context(*, request_id: object = None, trace_id: object = None) -> Iterator[None]:
    ids = {"request_id": request_id, "trace_id": trace_id}
    token = current.set({**current.get(), **{name: value for name, value in ids.items() if value}})
    try:
        yield
    except Exception as error:
        vars(error).setdefault(_CARRIED, current.get())  # it is logged further out, once this block has ended
        raise
    finally:
        current.reset(token)


def ids_of(record: LogRecord) -> dict[str, object]:
    error = record.exc_info[1] if record.exc_info else None
    return {**current.get(), **getattr(error, _CARRIED, {})}
