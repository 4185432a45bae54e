"""Stored policy versions against their activations, in both directions."""

from collections.abc import Iterator

import orjson

from audit.canonical import digest
from audit.events import Event
from audit.snapshot import Database, fetch, stream

_ACTIVATIONS = "SELECT seq, detail FROM audit_entry WHERE request_id IS NULL AND event = $1 ORDER BY seq"
_VERSIONS = "SELECT name, version, text, digest, active FROM policy_policyversion"


def check_policies(database: Database) -> Iterator[str]:
    activated: dict[tuple[str, int], tuple[int, str]] = {}
    latest: dict[str, int] = {}
    for seq, text in fetch(database, _ACTIVATIONS, Event.POLICY_ACTIVATED.value):
        try:
            detail = orjson.loads(text)
            activated[detail["policy"], detail["version"]] = seq, detail["digest"]
            latest[detail["policy"]] = detail["version"]
        except (ValueError, TypeError, KeyError):
            yield f"Event {seq} does not say which policy it activated."
    for name, version, text, stated, active in stream(database, _VERSIONS):
        seq, recorded = activated.pop((name, version), (0, ""))
        if not seq:
            yield f"Policy {name} v{version}: the log does not record its activation."
        elif not recorded == stated == digest(text):
            yield f"Policy {name} v{version}: its text has been changed since event {seq}."
        elif active != (version == latest[name]):
            yield f"Policy {name} v{version}: it is {'' if active else 'not '}in force, but the log says otherwise."
    for (name, version), (seq, _) in activated.items():
        yield f"Policy {name} v{version}: it is gone, though event {seq} activated it."
