import json

from django import template
from django.utils.html import format_html
from django.utils.safestring import SafeString

from console.templatetags.ui import text

register = template.Library()


@register.filter
def compact(value: object) -> SafeString:
    """A value of an event, on one line. A digest is cut short, and is whole in its tooltip and in every export."""
    if isinstance(value, str) and value.startswith("sha256:"):
        return format_html('<span class="mono" title="{}">{}…</span>', value, text(value[7:15]))
    return text(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


@register.filter
def pairs(document: object) -> list[tuple[str, object]]:
    """A template's `.items` would find a key of that name first, and agents choose their keys."""
    return list(document.items()) if isinstance(document, dict) else []
