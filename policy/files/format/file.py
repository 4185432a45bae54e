"""The top of a policy file."""

from typing import Annotated

from pydantic import ConfigDict, Field

from policy.files.format.caps import Cap
from policy.files.format.examples import Canaries, PolicyTest
from policy.files.format.settings import AnySetting
from policy.files.format.tools import Defaults, ToolDefinition
from policy.files.format.values import LocaleName, Name, Phrase, Positive, ToolName, Variable, Zone
from policy.files.part import Part
from policy.language.expressions import Expr


class PolicyFile(Part):
    model_config = ConfigDict(title="Secondkey policy")

    policy: Name
    version: Positive
    timezone: Zone = "UTC"
    """Where a cap's day, month and year begin and end."""
    locale: LocaleName = "en_US"
    agents: dict[Name, tuple[str, ...]] = {}
    """Agent role: its tools. "*" is all in this file."""
    defaults: Defaults = Field(default_factory=Defaults)
    settings: dict[Variable, AnySetting] = {}
    """Figures that expressions read as settings.NAME, and that a form can change."""
    let: dict[Variable, Expr] = {}
    """Name: expression, for every tool. Each is worked out with the arguments and facts of the tool that uses it."""
    wishes: dict[Variable, Annotated[tuple[Phrase, ...], Field(min_length=1)]] = {}
    """Name: the words in which a customer asks for it. `*` stands for a few words, or for part of one."""
    caps: dict[Name, Cap] = {}
    tools: dict[ToolName, ToolDefinition]
    tests: tuple[PolicyTest, ...] = ()
    canaries: Canaries = Field(default_factory=Canaries)
    """Known-bad requests that test whether reviewers are reading."""
