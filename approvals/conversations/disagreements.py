"""Where an action and its conversation disagree. No model is asked, and a finding can only tighten a verdict."""

from collections.abc import Mapping, Sequence
from typing import Any

from approvals.conversations.choices import unmentioned
from approvals.conversations.quotes import other_quote
from approvals.conversations.transcript import Said
from common.money import format_money, to_decimal
from policy.datatypes import AMOUNT_DIFFERS, CHOICE_NOT_MENTIONED, Amount

MOST_NAMED = 3


def disagreements(
    said: Sequence[Said],
    *,
    subject: str,
    arguments: Mapping[str, Any],
    facts: Mapping[str, Any],
    amount: Amount | None,
    locale: str,
) -> dict[str, str]:
    """A warning for reviewers, by the name of the signal that it raises."""
    found = {}
    if amount:
        value, counts = to_decimal(amount.minor, amount.currency), _counts(arguments, *facts.values())
        if quote := other_quote(said, value, amount.currency, counts):
            found[AMOUNT_DIFFERS] = (
                f"This action is for {format_money(amount.minor, amount.currency, locale)}, but the customer was last "
                f"quoted {' and '.join(figure.written for figure in quote)}."
            )
    if choices := unmentioned((each.text for each in said), arguments, facts, subject):
        found[CHOICE_NOT_MENTIONED] = " ".join(
            f"Its {argument} is {value}, which nobody mentioned. The conversation mentions {instead}."
            for argument, value, instead in choices[:MOST_NAMED]
        )
    return found


def _counts(*records: Any) -> set[int]:
    """How many of each thing they list, such as passengers or items."""
    fields = (value for record in records if isinstance(record, Mapping) for value in record.values())
    return {len(value) for value in fields if isinstance(value, list) and value and isinstance(value[0], dict)}
