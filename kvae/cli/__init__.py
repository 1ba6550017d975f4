"""The `kvae` command. docs/commands.md describes it."""

import warnings
from collections.abc import Sequence

import click

from kvae.cli.commands import kvae


def run(args: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status. A user's mistake gives one line."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("Warning", message)
            kvae.main(args, "kvae", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        _say("Error", error.format_message())
        return error.exit_code
    except click.Abort:
        _say("Stopped", "no output was written.")
        return 130
    except (ValueError, OSError, FloatingPointError) as error:
        _say("Error", error)
        return 1
    return 0


def _say(label: str, message: object) -> None:
    click.echo(f"{label}: {' '.join(str(message).split())}", err=True)
