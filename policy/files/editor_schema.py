"""The JSON Schema of a policy file, for editors."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from policy.files.format.settings import MoneySetting
from policy.files.part import Part
from policy.files.references import TAKEN_BY
from policy.files.source import file_shape


class _ForEditors(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> dict[str, Any]:
        """Pydantic can read the fields' docstrings itself, but would at the start of every command."""
        described, model = super().model_schema(schema), schema["cls"]
        for name, text in _docstrings(model):
            described["properties"][model.model_fields[name].alias or name]["description"] = text
        return described

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> dict[str, Any]:
        """Pydantic would write a default duration as PT30M, which a policy cannot use."""
        return self.generate_inner(schema["schema"])

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> dict[str, Any]:
        """A value can fit two choices, which the reader tells apart by its keys."""
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}

    def str_schema(self, schema: core_schema.StringSchema) -> dict[str, Any]:
        """Where a policy expects text, `8472` and `true` are read as text."""
        return {"type": ["string", "number", "boolean"]}


def _docstrings(model: type) -> Iterator[tuple[str, str]]:
    """Each field's name and docstring, its bases' first."""
    for part in (each for each in reversed(model.__mro__) if issubclass(each, Part)):
        [definition] = ast.parse(inspect.getsource(part)).body
        for pair in pairwise(ast.iter_child_nodes(definition)):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    yield name, inspect.cleandoc(text)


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
