"""The log as JSON Lines: one event a line, then a signed checkpoint for the last of them."""

import codecs
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import orjson

from audit import checkpoints, signing
from audit.canonical import canonical
from audit.checkpoints import Checkpoint, NotSigned
from audit.events import Event
from audit.links import FORMAT, LAST_SEQ, START, Link, Position, Problems, Walk, hash_of, links_between
from audit.snapshot import snapshot
from common.errors import Refusal

_HASH_FIELD = b',"entry_hash":'
_HASH_LENGTH = len(_HASH_FIELD + orjson.dumps(START.entry_hash) + b"}")


def export() -> Iterator[bytes]:
    """Yields many lines at a time. A log that is not whole is written out all the same, and then refused."""
    problems = Problems()
    try:
        last: Checkpoint | None = checkpoints.sign_head()
    except NotSigned as refusal:
        problems.add(str(refusal))
        last = checkpoints.newest()
    through = last.seq if last and not problems else LAST_SEQ
    key = signing.public_key()
    walk = Walk(problems, [each.anchor(key) for each in (*checkpoints.stored(), last) if each and each.seq <= through])
    with snapshot() as database:
        lines = map(line_of, walk.follow(links_between(database, 0, through)))
        while chunk := b"".join(islice(lines, 1000)):
            yield chunk
    walk.finish()
    if last:
        yield f"{last.text}\n".encode()
    if problems:
        raise Refusal("\n".join(["The log was exported as it stands, but it is not whole.", *problems.lines()]))


def line_of(link: Link) -> bytes:
    """The text that was hashed, with its hash as one more field."""
    return b"%b%b%b}\n" % (link[3][:-1], _HASH_FIELD, orjson.dumps(link[2]))


def link_of(event: dict[str, Any]) -> Link:
    """Raises ValueError."""
    match event:
        case {"seq": int(seq), "prev_entry_hash": str(before), "entry_hash": str(stated), **rest}:
            return seq, before, stated, canonical(rest | {"seq": seq, "prev_entry_hash": before}).encode()
    raise ValueError("not an event")


@dataclass
class ExportCheck:
    """Verifies an export, with nothing but a public key."""

    key: signing.PublicKey
    problems: Problems = field(default_factory=Problems)
    breaks: list[dict[str, Any]] = field(default_factory=list)  # the events that acknowledge a restore
    checkpoint: Checkpoint | None = None

    def run(self, lines: Iterable[bytes], anchors: Iterable[tuple[Position, str]] = ()) -> Position:
        walk = Walk(self.problems, anchors)
        walk.run(self._links(lines))
        walk.finish()
        if self.checkpoint is None:
            self.problems.add(f"The file ends at event {walk.head.seq} with no signed checkpoint: it has been cut.")
            return walk.head
        signed, _ = self.checkpoint.anchor(self.key)
        if signed.seq != walk.head.seq:
            self.problems.add(f"The file ends at event {walk.head.seq}, but its checkpoint is for event {signed.seq}.")
        elif signed != walk.head:
            self.problems.add(f"The log has been rewritten: event {signed.seq} is not the one in its checkpoint.")
        return walk.head

    def _links(self, lines: Iterable[bytes]) -> Iterator[Link]:
        for number, raw in enumerate(lines, 1):
            if not (line := raw.removeprefix(codecs.BOM_UTF8).strip()):
                continue
            try:
                if self.checkpoint:
                    self.problems.add(f"Line {number} comes after the checkpoint, so nothing vouches for it.")
                elif link := self._link(line, number):
                    yield link
            except (ValueError, TypeError, KeyError):
                if number == 1:
                    raise Refusal("This is neither an exported audit log nor a case file, in UTF-8.") from None
                self.problems.add(f"Line {number} is neither an event nor a checkpoint.")

    def _link(self, line: bytes, number: int) -> Link | None:
        event = orjson.loads(line)
        if event["format"] != FORMAT:
            raise Refusal(f"Line {number} has format {event['format']!r}, and this version reads format {FORMAT}.")
        if "signature" in event:
            self.checkpoint = Checkpoint.of(signing.parse(line))
            return None
        if event["event"] == Event.RESTORE_ACKNOWLEDGED:
            self.breaks.append(event)
        text = line[:-_HASH_LENGTH] + b"}"
        if line.endswith(b'%b"%b"}' % (_HASH_FIELD, (stated := hash_of(text)).encode())) and type(event["seq"]) is int:
            return event["seq"], event["prev_entry_hash"], stated, text
        return link_of(signing.parse(line))  # Changed, or only written out again by another program.
