"""Pointing a warning at the user's own line, however deep in kvae it arises."""

import itertools
import traceback
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def user_level() -> int:
    """The `stacklevel` of the first caller outside kvae, for the function that calls this."""
    paths = (Path(frame.filename) for frame in reversed(traceback.extract_stack()))
    return len(list(itertools.takewhile(lambda path: path.is_relative_to(_PACKAGE), paths)))
