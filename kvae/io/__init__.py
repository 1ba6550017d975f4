"""Files as people save them, in and out, without TensorFlow. docs/commands.md gives the rules."""

from kvae.io.data import Data, read
from kvae.io.options import Options

__all__ = ["Data", "Options", "read"]
