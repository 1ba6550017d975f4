"""Starts the `kvae` command without TensorFlow's start-up noise.

This lives outside the package because importing any part of `kvae` imports TensorFlow.
"""

import os


def main() -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Some lines come from C++ before it reads that setting.
    stderr, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 2)
    try:
        from kvae import cli
    finally:
        os.dup2(stderr, 2)
    raise SystemExit(cli.run())
