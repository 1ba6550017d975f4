"""A SciPy sparse matrix where an array is expected."""

import copy
from typing import Self

import numpy as np
from scipy import sparse


class SparseRows:
    """Its rows are made dense only when they are taken."""

    ndim = 2

    def __init__(self, matrix: sparse.sparray | sparse.spmatrix) -> None:
        self._matrix = sparse.csr_array(matrix)
        self._rows = np.arange(matrix.shape[0])
        self.dtype = self._matrix.dtype

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._rows), self._matrix.shape[1]

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        return self._matrix[self._rows[index]].toarray()

    def view(self, span: slice) -> Self:
        """Some of the rows, still sparse."""
        part = copy.copy(self)
        part._rows = self._rows[span]
        return part
