#!/usr/bin/env bash
# Installs the built wheel, and the last commit by its git URL, into new environments outside the
# checkout. In each it does each job once.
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
        "$UV" pip install --quiet --python env "kvae[litert,photos] @ $source"
        env/bin/python - <<'PYTHON'
import numpy as np
import kvae

model = kvae.VAE(latent_dim=2, seed=0)
model.fit(np.random.default_rng(0).random((64, 3, 4)), verbose=0)
model.export("exported")
model.export("m.tflite", format="litert")
photos = np.random.default_rng(0).integers(256, size=(8, 8, 8, 3))
ladder = kvae.VAE(latents="ladder", likelihood="pixels")
ladder.fit(photos, verbose=0)
assert ladder.explain(photos).shape == photos.shape
np.save("photos.npy", photos.astype("uint8"))
PYTHON
        env/bin/python -c "
import tensorflow as tf
assert tf.saved_model.load('exported').sample(16).shape == (16, 3, 4)"
        env/bin/kvae fit "$root/examples/data/penguins.csv" -o birds.kvae --max-steps 100 >/dev/null
        env/bin/kvae sample birds.kvae -n 5 -o birds.csv
        [ "$(wc -l <birds.csv)" -eq 6 ]
        env/bin/kvae fit "$root/examples/data/weather.csv" --time time -o weather.kvae --max-steps 50 >/dev/null
        env/bin/kvae alarms weather.kvae "$root/examples/data/weather.csv" -o alarms.csv
        env/bin/kvae fit photos.npy --defects --size 56 -o parts.kvae 2>/dev/null
        env/bin/kvae score parts.kvae photos.npy -o parts.csv --maps maps
        [ -s maps/7.png ]
        env/bin/kvae encode stabilityai/sd-vae-ft-mse maps/7.png --size 60 -o latents 2>/dev/null
        env/bin/kvae decode stabilityai/sd-vae-ft-mse latents -o decoded 2>/dev/null
        [ -s decoded/7.png ]
        echo "Works: ${source##*/} on $(env/bin/python --version)"
    done
done
