"""The JSON Schema of a policy file, for editors."""

import json
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from policy.files.format.settings import MoneySetting
from policy.files.references import TAKEN_BY
from policy.files.source import file_shape


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> dict[str, Any]:
        """Pydantic would write a default duration as PT30M, which a policy cannot use."""
        return self.generate_inner(schema["schema"])

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> dict[str, Any]:
        """A value can fit two choices, which the reader tells apart by its keys."""
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def str_schema(self, schema: core_schema.StringSchema) -> dict[str, Any]:
        """Where a policy expects text, `8472` and `true` are read as text."""
        return {"type": ["string", "number", "boolean"]}


def _or_a_setting(field: dict[str, Any]) -> None:
    figure = {key: field.pop(key) for key in list(field) if key != "description"}
    field["anyOf"] = [*figure.get("anyOf", [figure]), {"type": "string", "pattern": r"^settings\.\w+$"}]


def editor_schema() -> str:
    schema = file_shape().json_schema(schema_generator=_ForEditors)
    for model, keys in TAKEN_BY.items():
        for key, kind in keys.items():
            field = schema["$defs"][model]["properties"][key]
            _or_a_setting(field["anyOf"][0]["additionalProperties"] if kind is MoneySetting else field)
    return json.dumps({"$schema": _ForEditors.schema_dialect, **schema}, indent=2, ensure_ascii=False) + "\n"
