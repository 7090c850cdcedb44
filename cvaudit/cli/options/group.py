"""Giving a command whole groups of options."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from inspect import Parameter, signature
from types import GenericAlias
from typing import Annotated, Any, Optional

import typer

Command = Callable[..., None]


@dataclass(frozen=True)
class Option:
    name: str
    help: str
    metavar: str | None = None
    """None for a flag."""
    default: str | bool = False
    """Only shown. An option that is not given is None, so that a config file can fill it."""
    is_repeated: bool = False


@dataclass(frozen=True)
class Group:
    title: str
    options: Sequence[Option]

    def only(self, *names: str) -> "Group":
        return replace(self, options=[option for option in self.options if option.name in names])

    def without(self, *names: str) -> "Group":
        return replace(self, options=[option for option in self.options if option.name not in names])

    def repeated(self) -> "Group":
        """Each option that takes a value may be given several times, and arrives as a list."""
        return replace(self, options=[replace(option, is_repeated=bool(option.metavar)) for option in self.options])


def taking(*groups: Group) -> Callable[[Command], Command]:
    """The command's parameter `given` receives the values of these options, as text, by name."""
    shared = [_parameter(option, group.title) for group in groups for option in group.options]

    def decorate(command: Command) -> Command:
        def call(**values: Any) -> None:
            given = {parameter.name: values.pop(parameter.name) for parameter in shared}
            command(given={name: value for name, value in given.items() if value not in (None, [])}, **values)

        own = [parameter for parameter in signature(command).parameters.values() if parameter.name != "given"]
        call.__name__, call.__doc__, call.__annotations__ = command.__name__, command.__doc__, {}
        call.__signature__ = signature(command).replace(parameters=own + shared)  # type: ignore[attr-defined]
        return call

    return decorate


def _parameter(option: Option, panel: str) -> Parameter:
    kind: Any = GenericAlias(list, str) if option.is_repeated else str if option.metavar else bool
    flag = f"--{option.name.replace('_', '-')}"
    shown = typer.Option(
        flag, help=option.help, metavar=option.metavar or "", show_default=option.default, rich_help_panel=panel
    )
    annotation = Annotated[Optional[kind], shown]  # noqa: UP045
    return Parameter(option.name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
