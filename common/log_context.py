"""Ids that every log line written inside a block carries."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import MappingProxyType

current: ContextVar[Mapping[str, object]] = ContextVar("log_context", default=MappingProxyType({}))


@contextmanager
def log_context(*, request_id: object = None, trace_id: object = None) -> Iterator[None]:
    ids = {"request_id": request_id, "trace_id": trace_id}
    token = current.set({**current.get(), **{name: value for name, value in ids.items() if value}})
    try:
        yield
    finally:
        current.reset(token)
