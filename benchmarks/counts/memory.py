"""The memory that `fit` and `encode` need for a sparse matrix, beyond it and the imports."""

import argparse
import re
from pathlib import Path

import numpy as np
from scipy import sparse

import kvae

ROWS, COLUMNS, BLOCK = 100_000, 2000, 1000


def megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--likelihood", default=kvae.likelihoods.NegativeBinomial(size_factor=True))
args = parser.parse_args()
random = np.random.default_rng(0)
block = sparse.csr_array(random.poisson(0.1, (BLOCK, COLUMNS)).astype("float32"))
x, batch = sparse.vstack([block] * (ROWS // BLOCK), "csr"), random.integers(3, size=ROWS)
model = kvae.VAE(10, likelihood=args.likelihood, condition="label", seed=0)
Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
before = megabytes("VmRSS")
model.fit(x, batch, epochs=2, validation_split=0.1, verbose=0)
model.encode(x, condition=batch)
print(f"{megabytes('VmHWM') - before:.0f} MB more. Dense, it would be {ROWS * COLUMNS / 2**18:.0f}")
