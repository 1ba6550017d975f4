#!/usr/bin/env bash
# Installs the built wheel, and the last commit by its git URL, into new environments outside the
# checkout. In each it trains, exports, samples and runs the command.
# Usage: UV=path/to/uv tests/installs.sh PYTHON...
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export TF_CPP_MIN_LOG_LEVEL=3

"$UV" build --quiet --wheel --out-dir "$scratch" "$root"
for python in "$@"; do
    for source in "$scratch"/*.whl "git+file://$root"; do
        cd "$(mktemp -d "$scratch/use.XXXX")"
        "$UV" venv --quiet --python "$python" env
        "$UV" pip install --quiet --python env "$source"
        env/bin/python - <<'PYTHON'
import numpy as np
import kvae

model = kvae.VAE(latent_dim=2, seed=0)
model.fit(np.random.default_rng(0).random((64, 3, 4)), verbose=0)
model.export("exported")
PYTHON
        env/bin/python -c "
import tensorflow as tf
assert tf.saved_model.load('exported').sample(16).shape == (16, 3, 4)"
        env/bin/kvae fit "$root/examples/data/penguins.csv" -o birds.kvae --max-steps 100 >/dev/null
        env/bin/kvae sample birds.kvae -n 5 -o birds.csv
        [ "$(wc -l <birds.csv)" -eq 6 ]
        echo "Works: ${source##*/} on $(env/bin/python --version)"
    done
done
