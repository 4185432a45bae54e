from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from django import forms

from common.errors import Refusal
from console.pages import status_of


class Form(forms.Form):
    """A form that can show a refusal as one of its own errors, keeping what was typed."""

    _refused_with = 400

    def refuse(self, refusal: Refusal, field: str | None = None) -> None:
        """Put it under the field that it names, else under `field`, else at the top."""
        named = getattr(refusal, "field", None)
        field = named if named in self.fields else field
        if field not in self.errors:
            self.add_error(field, str(refusal))
        self._refused_with = status_of(refusal)

    @contextmanager
    def showing_refusals(self, field: str | None = None) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            self.refuse(refusal, field)

    def offer(self, name: str, choices: Iterable[tuple[object, str]]) -> None:
        """Set a choice field's choices."""
        field = self.fields[name]
        assert isinstance(field, forms.ChoiceField)
        field.choices = list(choices)

    @property
    def status(self) -> int:
        """Of the page that shows it."""
        return self._refused_with if self.errors else 200
