"""Lets a shop's own systems keep the ledger current."""

from dataclasses import asdict

from django.http import HttpResponse
from ninja import Router
from pydantic import Field

from api.base import AgentRequest
from api.responses import json_response
from api.schemas import Strict
from ledger.importing import Entry, Loaded, load_with_key

router = Router(tags=["Ledger"])


class PaymentsIn(Strict):
    payments: list[Entry] = Field(max_length=1000)


@router.post("/ledger/payments", response=Loaded)
def load_payments(request: AgentRequest, body: PaymentsIn) -> HttpResponse:
    """Add payments and update their orders, all or nothing. Needs the role `ledger_writer`. Safe to repeat."""
    return json_response(asdict(load_with_key(body.payments, by=request.auth.key)))
