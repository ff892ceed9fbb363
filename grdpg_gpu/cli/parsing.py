"""Turns functions into Typer's commands, and lays out their help."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import is_dataclass
from typing import Any

import typer
from typer.core import TyperCommand


def group(commands: Iterable[Callable[..., None]], **settings: Any) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, **settings)
    for command in commands:
        app.command(cls=_Sectioned)(_flattened(command))
    return app


class _Sectioned(TyperCommand):
    """Plain help, under the options' own headings. Rich's tables break words, and type flags."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            heading = getattr(parameter, "rich_help_panel", None) or "Options"
            if record := parameter.get_help_record(ctx):
                if parameter.param_type_name == "argument":
                    heading, record = "Arguments", (parameter.metavar or record[0], record[1])
                sections.setdefault(heading, []).append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records, col_max=24)


def _flattened(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each dataclass among a command's parameters as its fields."""
    parameters: list[inspect.Parameter] = []
    groups = {}
    for name, parameter in inspect.signature(command).parameters.items():
        if isinstance(parameter.annotation, type) and is_dataclass(parameter.annotation):
            fields = inspect.signature(parameter.annotation).parameters
            groups[name] = parameter.annotation, fields
            parameters += fields.values()
        else:
            parameters.append(parameter.replace(kind=parameter.KEYWORD_ONLY))

    def flat(**values: Any) -> None:
        for name, (group, fields) in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields})
        command(**values)

    flat.__name__, flat.__doc__ = command.__name__, command.__doc__
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat
