"""The arguments and options that the commands share."""

import dataclasses
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from kvae.base.limits import MAX_INT32
from kvae.cli.paths import LocalPath

MAX_SIDE = 1024
KINDS = {  # by adapter
    "tables": "tables",
    "series": "series",
    "arrays": "arrays and images",
    "photos": "defects",
}


class KindOption(click.Option):
    """An option for some `kinds` of model alone, which its help names."""

    def __init__(self, names: list[str], kinds: str, help: str = "", **settings: Any) -> None:
        self.kinds = kinds.split()
        self.users = " and ".join(map(KINDS.__getitem__, kinds.split()))
        super().__init__(names, help=f"For {self.users}. {help}", **settings)


def option(kinds: str, *names: str, **settings: Any) -> Callable[..., Any]:
    return click.option(*names, cls=KindOption, kinds=kinds, **settings)


def pairs(context: click.Context, option: click.Option, given: tuple[str, ...]) -> dict[str, str]:
    bad = [pair for pair in given if "=" not in pair]
    if bad:
        raise click.BadParameter(f"{bad[0]!r} must have the form COLUMN=VALUE.")
    return dict(pair.split("=", 1) for pair in given)


def _separator(given: str) -> str:
    given = "\t" if given in ("\\t", "tab") else given
    if len(given) != 1:
        raise ValueError(f"{given!r} must be one character, or 'tab'.")
    return given


def _size(given: str) -> tuple[int, int]:
    """The height and the width."""
    sides = [int(n) for n in given.split("x")] if re.fullmatch("[0-9]+(x[0-9]+)?", given) else [0]
    if not 0 < min(sides) <= max(sides) <= MAX_SIDE:
        raise ValueError(f"{given!r} must be like 64 or 96x64, with sides to {MAX_SIDE}.")
    return sides[-1], sides[0]


model = click.argument("model", type=LocalPath(exists=True, dir_okay=False))
out = click.option("-o", "--out", required=True, type=LocalPath(dir_okay=False))
seed = click.option("--seed", type=click.IntRange(0, MAX_INT32), help="Makes the run repeat.")
history = option(
    "series",
    "--history",
    type=LocalPath(exists=True),
    help="A file of the rows before DATA, which is read as DATA is.",
)


def data(command: Callable[..., None]) -> Callable[..., None]:
    """Adds DATA and the options for reading it, which reach `command` as one `Data`."""

    @click.argument("path", metavar="DATA", type=LocalPath(exists=True))
    @click.option("--separator", type=_separator, metavar="TEXT", help="Between the cells.")
    @click.option("--decimal", type=click.Choice([".", ","]), help="If the numbers do not tell.")
    @click.option("--date-format", help="As in %d/%m/%Y, if the dates do not tell.")
    @click.option("--missing", multiple=True, help="Text for a gap, in place of the usual ones.")
    @click.option("--header-line", type=click.IntRange(0, 10_000), help="0 if there is none.")
    @click.option("--last-line", type=click.IntRange(1), help="Of the data, above totals or notes.")
    @click.option("--encoding", default="utf-8-sig", help="[default: UTF-8]")
    @click.option("--sheet", help="The sheet to take from a .xlsx file.")
    @click.option("--key", help="The array to take from a .npz file.")
    @click.option("--background", type=click.Choice(["white", "black"]), help="Behind images.")
    @click.option("--size", type=_size, metavar="SIZE", help="Resize images, to 64 or 96x64.")
    @functools.wraps(command)
    def with_data(path: Path, **given: Any) -> None:
        from kvae.io import Data, Options

        options = {field.name: given.pop(field.name) for field in dataclasses.fields(Options)}
        source = Data(path, Options(**options))
        if options["size"] and not (source.is_images or given.get("defects")):
            raise click.UsageError("--size is only for images.")
        command(data=source, **given)

    return with_data


def model_data_out(command: Callable[..., None]) -> Callable[..., None]:
    """For a command that applies MODEL to DATA and writes the result."""
    return model(data(out(command)))
