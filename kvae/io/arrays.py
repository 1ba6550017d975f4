"""NumPy's files, which are never unpickled."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from kvae.base import limits
from kvae.base.sparse import SparseRows

SUFFIXES = (".npy", ".npz")
CHUNK_VALUES = 2**23
MAX_VALUES = (
    limits.memory() // 20_000
)  # of an example: training takes about that many bytes for each

Examples = tuple[pd.DataFrame, np.ndarray]  # the row or file of each, and their values


def load(path: Path, key: str | None) -> np.ndarray:
    """The array in a file. That of a `.npy` file stays on disk, and a sparse one stays sparse."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        x = loaded
        if isinstance(x, np.lib.npyio.NpzFile):
            is_sparse = key is None and {"format", "shape", "data"} <= set(loaded.files)
            x = _sparse(path) if is_sparse else loaded[_choose(path, loaded.files, key)]
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is cut off or is no NumPy file.") from error
    if x.dtype.kind not in "biuf" or x.ndim < 2 or 0 in x.shape:
        raise ValueError(f"{path} must hold rows of numbers. It holds {x.dtype} {x.shape}.")
    return x


def _sparse(path: Path) -> Any:
    matrix = sparse.load_npz(path)
    if matrix.shape[-1] > MAX_VALUES:
        limit = f"a model of more than {MAX_VALUES:,} would not fit in memory"
        raise ValueError(f"{path} has {matrix.shape[-1]:,} columns, and {limit}. Save a part.")
    if hasattr(matrix, "check_format"):  # or a wrong index would write outside its row
        matrix.check_format()
    return SparseRows(matrix) if matrix.ndim == 2 else matrix.toarray()


def _choose(path: Path, keys: list[str], key: str | None) -> str:
    likely = keys if len(keys) == 1 else [name for name in keys if name in ("x", "X", "x_train")]
    if key in keys or (key is None and len(likely) == 1):
        return key or likely[0]
    raise ValueError(f"{path} holds the arrays {keys}. Choose one with --key.")


def spans(count: int, values_each: int) -> Iterator[slice]:
    size = max(1, CHUNK_VALUES // values_each)
    return (slice(start, start + size) for start in range(0, count, size))
