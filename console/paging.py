"""Numbered pages, for lists of people, agents and the like. Requests and events are too many to count."""

from collections.abc import Sequence
from typing import Any, TypeVar

from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

T = TypeVar("T")


def page_of(request: HttpRequest, items: Sequence[T] | QuerySet[Any, T], size: int = 50) -> "Page[T]":
    """The one that the address asks for, or the nearest. ui/page_links.html leads to the others."""
    return Paginator(items, size).get_page(request.GET.get("page"))
