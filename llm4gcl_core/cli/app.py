"""The application, and how a command joins it."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args

import typer
from typer import Option

app = typer.Typer(
    help="Find out what language models do for graphs of text.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
TextModel = Annotated[str | None, Option(help="A Hugging Face text encoder, or its folder.")]
Options = dict[str, Any]


def option(kind: Any, text: str) -> Any:
    return Annotated[kind | None, Option(help=text)]


def command(name: str, **settings: Any) -> Callable[[Callable], Callable]:
    """Register a command. A parameter of type `Annotated[Options, {...}]` stands for a group."""

    def register(function: Callable) -> Callable:
        own = inspect.signature(function).parameters
        extras = {p.name: get_args(p.annotation) for p in own.values()}
        groups = {group: args[1] for group, args in extras.items() if args[:1] == (Options,)}

        @functools.wraps(function)
        def call(**given: Any) -> None:
            for group, options in groups.items():
                values = {option: given.pop(option) for option in options}
                given[group] = without_none(**values)
            function(**given)

        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [p.replace(kind=keyword) for p in own.values() if p.name not in groups]
        parameters += [
            inspect.Parameter(option, keyword, default=None, annotation=annotation)
            for options in groups.values()
            for option, annotation in options.items()
        ]
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {p.name: p.annotation for p in parameters}
        return app.command(name, **settings)(call)

    return register


def without_none(**values: Any) -> Options:
    return {name: value for name, value in values.items() if value is not None}
