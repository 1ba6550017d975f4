"""scvi-tools' defaults on a file of cells. It writes found.npz, for run.py."""

import sys
import time

import anndata
import numpy as np
import scvi

data, scvi.settings.seed = np.load(sys.argv[1]), int(sys.argv[2])
cells = anndata.AnnData(data["counts"].astype("float32"), {"batch": data["batch"].astype(str)})
start = time.perf_counter()
scvi.model.SCVI.setup_anndata(cells, batch_key="batch")
model = scvi.model.SCVI(cells)
model.train(enable_progress_bar=False)
np.savez("found.npz", z=model.get_latent_representation(), seconds=time.perf_counter() - start)
