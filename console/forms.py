from collections.abc import Iterator
from contextlib import contextmanager

from django import forms

from common.errors import Refusal
from console.pages import status_of


class Form(forms.Form):
    """A form that can show a refusal as one of its own errors, keeping what was typed."""

    _refused_with = 400

    @contextmanager
    def showing_refusals(self, field: str | None = None) -> Iterator[None]:
        """Put a refusal under the field that it names, else under `field`, else at the top."""
        try:
            yield
        except Refusal as refusal:
            named = getattr(refusal, "field", None)
            self.add_error(named if named in self.fields else field, str(refusal))
            self._refused_with = status_of(refusal)

    @property
    def status(self) -> int:
        """Of the page that shows it."""
        return self._refused_with if self.errors else 200
