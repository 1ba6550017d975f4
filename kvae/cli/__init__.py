"""The `kvae` command. docs/commands.md describes it."""

import warnings
from collections.abc import Sequence

import click

from kvae.cli.commands import kvae
from kvae.cli.console import say


def run(args: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status. A user's mistake gives one line."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say("Warning", message)
            kvae.main(args, "kvae", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        say("Error", error.format_message())
        return error.exit_code
    except click.Abort:
        say("Stopped", "no output was written.")
        return 130
    except (ValueError, OSError, ImportError, FloatingPointError) as error:
        say("Error", error)
        return 1
    except MemoryError as error:
        say("Error", f"There is not enough memory. Use fewer rows or a smaller --size. {error}")
        return 1
    return 0
