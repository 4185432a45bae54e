"""Following the chain, link by link. Every hash is worked out again here, whatever the database says."""

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple

import orjson

from audit.snapshot import Database, stream

FORMAT = 1
LAST_SEQ = 2**63 - 1
MOST_PROBLEMS = 100


class Position(NamedTuple):
    """An event's place. Its hash commits to everything before it."""

    seq: int
    entry_hash: str


START = Position(0, "sha256:" + "0" * 64)

Link = tuple[int, str, str, bytes]  # seq, the hash before it, the hash that it states, and the text that is hashed

_SELECT = """
SELECT seq, to_char(at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), event, actor, request_id::text,
       trace_id, action_hash, detail, prev_entry_hash, entry_hash
FROM audit_entry WHERE {} ORDER BY seq
"""


@dataclass
class Problems:
    """The first of what is wrong, each naming its place, and how many there are in all."""

    first: list[str] = field(default_factory=list)
    count: int = 0

    def __bool__(self) -> bool:
        return self.count > 0

    def add(self, problem: str) -> None:
        self.count += 1
        if len(self.first) < MOST_PROBLEMS:
            self.first.append(problem)

    def lines(self) -> list[str]:
        more = self.count - len(self.first)
        return [*self.first, f"There are {more:,} more."] if more else self.first


def links_between(database: Database, after: int, through: int = LAST_SEQ) -> Generator[Link]:
    # From the start, also take in any row that has been put before the first.
    return links_where(database, "seq BETWEEN $1 AND $2", after + 1 if after else -LAST_SEQ - 1, through)


def links_where(database: Database, condition: str, *parameters: object) -> Generator[Link]:
    dumps, fragment = orjson.dumps, orjson.Fragment
    rows = stream(database, _SELECT.format(condition), *parameters)
    for seq, at, event, actor, request_id, trace_id, action_hash, detail, before, stated in rows:
        # In this order, with only strings and small integers, orjson's text is the RFC 8785 form.
        hashed = {
            "action_hash": action_hash,
            "actor": actor,
            "at": at,
            "detail": fragment(detail or "null"),
            "event": event,
            "format": FORMAT,
            "prev_entry_hash": before,
            "request_id": request_id,
            "seq": seq,
            "trace_id": trace_id,
        }
        yield seq, before, stated, dumps(hashed)


def hash_of(text: bytes) -> str:
    return "sha256:" + sha256(text).hexdigest()


class Walk:
    """Checks that each link matches its hash and follows the last, and that the chain passes through `anchors`.

    An anchor is a position that somebody signed, with the words that name it.
    """

    def __init__(self, problems: Problems, anchors: Iterable[tuple[Position, str]] = (), after: Position = START):
        self.problems, self.head = problems, after
        self._ahead = sorted((anchor for anchor in anchors if anchor[0].seq > after.seq), reverse=True)
        self._agreed = after.seq
        self._diverged = False

    def follow(self, links: Iterable[Link]) -> Iterator[Link]:
        """Yields each link once it has been checked, so that an export reads the log only once."""
        last_seq, last_hash = self.head
        next_anchor = self._next_anchor()
        for link in links:
            seq, before, stated, text = link
            if seq != last_seq + 1:
                self._out_of_step(last_seq, seq)
            if hash_of(text) != stated:
                self.problems.add(f"Event {seq} has been changed: it does not match its hash.")
            elif before != last_hash and seq == last_seq + 1:
                self.problems.add(f"Event {seq} does not follow from event {last_seq}: one of them has been replaced.")
            if seq >= next_anchor:
                next_anchor = self._pass_anchors(Position(seq, stated))
            last_seq, last_hash = seq, stated
            yield link
        self.head = Position(last_seq, last_hash)

    def run(self, links: Iterable[Link]) -> None:
        for _ in self.follow(links):
            pass

    def finish(self) -> None:
        """The log has no more events."""
        if self._ahead:
            position, name = self._ahead[0]
            self.problems.add(
                f"The log ends at event {self.head.seq}, but {name} covers event {position.seq}: "
                "its tail has been cut, or the database was restored from a backup."
            )

    def _next_anchor(self) -> int:
        return self._ahead[-1][0].seq if self._ahead else LAST_SEQ

    def _pass_anchors(self, here: Position) -> int:
        while self._ahead and self._ahead[-1][0].seq <= here.seq:
            position, name = self._ahead.pop()
            if position == here:
                self._agreed, self._diverged = here.seq, False
            elif position.seq == here.seq and not self._diverged:
                self._diverged = True  # Every later anchor differs for the same reason.
                self.problems.add(
                    f"The log has been rewritten, starting between events {self._agreed + 1} and {here.seq}: "
                    f"event {here.seq} is not the one in {name}."
                )
        return self._next_anchor()

    def _out_of_step(self, last: int, seq: int) -> None:
        if seq <= last:
            self.problems.add(f"Event {seq} is out of order: it comes after event {last}.")
        elif seq == last + 2:
            self.problems.add(f"Event {last + 1} is missing.")
        else:
            self.problems.add(f"Events {last + 1} to {seq - 1} are missing.")
