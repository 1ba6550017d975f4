"""Train a VAE on MNIST, export it, and sample from the export."""

import argparse
import math
import os
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # before TensorFlow is imported

import keras
import numpy as np
import tensorflow as tf

import kvae
from kvae.training.checkpoints import discard

HERE = Path(__file__).parent
BATCH_SIZE = 200

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--likelihood", choices=["gaussian", "bernoulli"], default="gaussian")
parser.add_argument("--epochs", type=int, help="default: 30, or 75 for bernoulli")
parser.add_argument("--draws", type=int, help="for log p(x); default: 20, or 500 for bernoulli")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--data", type=Path, default=HERE / "data" / "mnist.npz")
parser.add_argument("--out", type=Path, default=HERE.parent / "saved_models" / "mnist")
args = parser.parse_args()
binary = args.likelihood == "bernoulli"
epochs, draws = args.epochs or (75 if binary else 30), args.draws or (500 if binary else 20)
pictures, progress = Path(f"{args.out}_pictures"), Path(f"{args.out}_checkpoints")
pictures.mkdir(parents=True, exist_ok=True)

# kvae takes any scale, but published figures are for pixels from 0 to 1.
with np.load(args.data) as mnist:
    x_train, x_test = (mnist[name].astype("float32") / 255 for name in ("x_train", "x_test"))
    labels = mnist["y_test"]

# 1. Build. These sizes keep the export under 6 MB.
model = kvae.VAE(
    latent_dim=24,
    likelihood=kvae.likelihoods.Bernoulli(binarize=True) if binary else "gaussian",
    encoder_body=kvae.networks.MLP(128, depth=2),
    decoder_body=kvae.networks.MLP(224, depth=3),
    seed=args.seed,
)
steps = epochs * math.ceil(len(x_train) / BATCH_SIZE)
rate = keras.optimizers.schedules.CosineDecay(
    0.0, steps - steps // 50, warmup_target=6e-3, warmup_steps=steps // 50
)
model.compile(keras.optimizers.AdamW(rate, weight_decay=0.02, beta_2=0.99))


def report(prior: str) -> None:
    log_prob = model.log_prob(x_test, draws, verbose=False).mean()
    print(f"Test log-likelihood under {prior}: {log_prob:.2f} nats ({draws} draws)")


def draw(digits: np.ndarray, name: str) -> None:
    kvae.plots.image_grid(digits, 12, value_range=(0, 1)).savefig(pictures / name)


# 2. Fit. If this run is killed, the same command goes on from the last finished epoch.
history = model.fit(
    x_train, batch_size=BATCH_SIZE, epochs=epochs, validation_data=x_test, checkpoint=progress
)
report("N(0, I)")
draw(model.sample(60, args.seed, exact=True), "samples_standard_prior.png")

# 3. Optional: make the digits' codes the prior of log p(x) too. `sample` keeps to them either way.
model.fit_prior(x_train)
report("the fitted prior")

# 4. Export. From here on, TensorFlow alone is enough.
model.export(args.out)
model.compile()  # leaves the optimiser's state out of the .keras file
model.save(f"{args.out}.keras")
discard(progress)
exported = tf.saved_model.load(str(args.out))
print(f"Exported to {args.out}; sample(16) gives shape {exported.sample(16).shape}")

draw(exported.sample(60, args.seed).numpy(), "samples.png")
kvae.plots.reconstructions(model, x_test).savefig(pictures / "reconstructions.png")
kvae.plots.training_curves(history).savefig(pictures / "training_curves.png")
kvae.plots.latent_space(model, x_test, labels).savefig(pictures / "latent_space.png")
print(f"Pictures are in {pictures}")
