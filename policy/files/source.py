"""From the text of a policy file to a Policy, or to a list of all that is wrong with it."""

import json
import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from audit.canonical import digest
from common.yaml_file import MOST_SHOWN, Document, InvalidFile, Problem, parse, read_text
from policy.decision.dry_run import canary_fault
from policy.files.arguments import Arguments, InvalidSchema, subschemas
from policy.files.format.file import PolicyFile
from policy.files.format.settings import Setting
from policy.files.format.tools import Defaults, ToolDefinition
from policy.files.format.values import NOT_WHOLE
from policy.files.lint import expressions, faults, settings_read
from policy.files.references import fill_in_settings
from policy.files.spec import Policy, Tool
from policy.language.expressions import Expr

_NOT_DIGESTED = ("description", "claims", "probation", "probation_role")
_FIELD_OR_KEY = re.compile(r"""[.?'"]\s*(\w+)""")


@cache
def file_shape() -> TypeAdapter[PolicyFile]:
    return TypeAdapter(PolicyFile)


def read_policy(path: Path | str) -> Policy:
    return load_policy(read_text(Path(path)), str(path))


def load_policy(text: str, filename: str) -> Policy:
    """Raises InvalidFile."""
    document, file, policy, problems = _read(text, filename)
    problems += [document.problem(place, message) for place, message in islice(faults(policy, file), MOST_SHOWN + 1)]
    problems += _caps_in_whole_units(document)
    if not problems:
        for index, canary in enumerate(file.canaries.cases):
            if fault := canary_fault(canary, policy, datetime.now(UTC)):
                problems.append(document.problem(("canaries", "cases", index), fault))
    if problems:
        raise InvalidFile(problems)
    return policy


def reload_policy(text: str, filename: str) -> Policy:
    """For text that was accepted when it was applied, and must go on loading whatever the date."""
    _, _, policy, problems = _read(text, filename)
    if problems:
        raise InvalidFile(problems)
    return policy


def _read(text: str, filename: str) -> tuple[Document, PolicyFile, Policy, list[Problem]]:
    # The same policy has the same text wherever it was saved.
    text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    document = parse(text, filename)
    if not isinstance(document.data, dict):
        raise InvalidFile(
            [document.problem((), "A policy file starts with `policy: NAME`, `version: 1` and `tools:`.")]
        )
    settings_used = fill_in_settings(document)
    file = document.validate(file_shape())
    problems: list[Problem] = []
    tools = {}
    for name, written in file.tools.items():
        try:
            arguments = Arguments(_schema_as_meant(document, name))
        except InvalidSchema as invalid:
            problems += [document.problem(("tools", name, "arguments", *place), why) for place, why in invalid.problems]
            arguments = Arguments({"additionalProperties": True})  # so that the rest is still checked
        defaults = {key: getattr(file.defaults, key) for key in Defaults.model_fields.keys() - written.model_fields_set}
        shared = _shared_lets(written, file)
        definition = written.model_copy(update=defaults | {"let": shared | written.let})
        read = settings_read(definition, definition, tuple(map(file.caps.get, written.all_caps))) & file.settings.keys()
        settings = {each: file.settings[each] for each in sorted(read)}
        settings_used |= read
        version = _digest(document.data, name, written.all_caps, shared, settings)
        tools[name] = Tool(name, definition, arguments, version, frozenset(shared), settings, _wishes(definition, file))
    policy = Policy(
        name=file.policy,
        version=file.version,
        timezone=ZoneInfo(file.timezone),
        locale=file.locale,
        filename=filename,
        text=text,
        agents={role: frozenset(tools if "*" in names else names) for role, names in file.agents.items()},
        settings=file.settings,
        settings_used=frozenset(settings_used),
        let=file.let,
        wishes=file.wishes,
        caps=file.caps,
        tools=tools,
        tests=file.tests,
        canaries=file.canaries.cases if file.canaries.enabled else (),
    )
    return document, file, policy, problems


def _wishes(tool: ToolDefinition, file: PolicyFile) -> dict[str, tuple[str, ...]]:
    """A `let` can pass the signals on under another name, so in a tool that reads them any field or key counts."""
    exprs = [expr for _, expr in expressions(tool)] if file.wishes else []
    named = {check.wish for check in tool.checks}
    if any("signals" in expr.names for expr in exprs):
        named.update(word for expr in exprs for word in _FIELD_OR_KEY.findall(expr.source))
    return {name: words for name, words in file.wishes.items() if name in named}


def _shared_lets(tool: ToolDefinition, file: PolicyFile) -> dict[str, Expr]:
    """Only those that it uses, since the others may read facts that it lacks. Its own names come first."""
    offered = file.let.keys() - tool.let.keys() - tool.facts.keys()
    caps = tuple(file.caps.get(name) for name in tool.all_caps)
    reading = [expr for _, expr in expressions((tool, caps))] if offered else []
    used: dict[str, Expr] = {}
    for expr in reading:
        for name in sorted(expr.names & offered - used.keys()):
            used[name] = file.let[name]
            reading.append(file.let[name])
    return dict(sorted(used.items()))


def _schema_as_meant(document: Document, tool: str) -> dict[str, Any]:
    """In `{type: string, enum: [0341, 4242]}`, both are text."""
    schema: dict[str, Any] = document.data["tools"][tool].get("arguments", {})
    for place, part, _ in subschemas(schema, ("tools", tool, "arguments")):
        if part.get("type") in ("string", ["string", "null"]):
            document.take_as_text((*place, "const"))
            for index in range(len(part["enum"]) if isinstance(part.get("enum"), list) else 0):
                document.take_as_text((*place, "enum", index))
    return schema


def _caps_in_whole_units(document: Document) -> Iterator[Problem]:
    """Pydantic takes the text "50.00" for 50."""
    for name, cap in document.data.get("caps", {}).items():
        key = "amount" if "amount" in cap else "daily_amount"
        for currency, limit in (cap.get(key) or {}).items():
            if "." in str(limit):
                yield document.problem(("caps", name, key, currency), NOT_WHOLE)


def _digest(
    data: dict[str, Any], tool: str, caps: set[str], shared: dict[str, Expr], settings: Mapping[str, Setting]
) -> str:
    definition = {key: value for key, value in data["tools"][tool].items() if key not in _NOT_DIGESTED}
    if shared:
        definition["let"] = {name: data["let"][name] for name in shared} | definition.get("let", {})
    if settings:
        definition["settings"] = {name: each.in_yaml(each.value) for name, each in settings.items()}
    return digest(json.dumps([definition, {cap: data.get("caps", {}).get(cap) for cap in caps}], sort_keys=True))
