"""Copying a system of record's own list, so that it can be compared in SQL."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from uuid import UUID

import orjson

from common import sql
from common.printable import printable
from connectors.base import Connector, Effect

BATCH = 1000

_STORE = """
WITH stored AS (
    INSERT INTO oversight_movement (connector, effect_id, operation, by_hand, request_id, amount_minor, currency,
                                    finding, created_at, listed_at, compared)
    SELECT $1, id, operation, by_hand, request_id, amount_minor, currency, finding, created_at, $2, by_hand
    FROM json_to_recordset($3::text::json) AS listed (id text, operation text, by_hand boolean, request_id uuid,
         amount_minor bigint, currency text, finding text, created_at timestamptz)
    ON CONFLICT (connector, effect_id) DO UPDATE SET
        by_hand = excluded.by_hand, request_id = excluded.request_id, amount_minor = excluded.amount_minor,
        currency = excluded.currency, finding = excluded.finding, listed_at = $2, compared = excluded.compared
) SELECT
"""


def store(connector: Connector, effects: Iterator[Effect], began: datetime) -> None:
    """Raises `Unavailable`, keeping the batches that came before."""
    while True:
        if not connector.local:
            sql.release_connection()
        batch = {effect.id: _row(effect) for effect in islice(effects, BATCH)}
        if not batch:
            return
        sql.rows(_STORE, connector.name, began, orjson.dumps(list(batch.values())).decode())


def _row(effect: Effect) -> dict[str, object]:
    request_id = None
    with suppress(ValueError):
        request_id = UUID(effect.request_id or "")
    return {
        "id": printable(effect.id),
        "operation": effect.operation,
        "by_hand": not effect.request_id,
        "request_id": request_id,
        "amount_minor": effect.amount_minor,
        "currency": printable(effect.currency),
        "finding": effect.finding,
        "created_at": effect.created_at,
    }
