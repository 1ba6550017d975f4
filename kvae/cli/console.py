"""All that the command prints goes through here, so that no data can steer the terminal."""

import click

from kvae.base.text import printable


def show(text: object, *, err: bool = False) -> None:
    click.echo(printable(text, keep="\n"), err=err)


def say(label: str, message: object) -> None:
    """One line on standard error."""
    show(f"{label}: {' '.join(str(message).split())}", err=True)
