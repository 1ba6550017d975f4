"""The best recipe for dynamically binarised MNIST, scored by importance sampling and by AIS."""

import argparse

import numpy as np
import recipe

import kvae

BATCH_SIZE = 128

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=90)
parser.add_argument("--draws", type=int, default=5000)
parser.add_argument("--held-out", action="store_true", help="score training images, to tune on")
parser.add_argument("--save", default="runs/best_mnist.keras")
args = parser.parse_args()

train, test = recipe.mnist(args.held_out)
steps = recipe.count_steps(train, args.epochs, BATCH_SIZE)
model = kvae.VAE(
    latent_dim=32,
    likelihood=kvae.likelihoods.Bernoulli(binarize=True),
    prior=kvae.priors.FlowPrior(couplings=6),
    objective=kvae.objectives.ELBO(warmup_steps=steps // 20),
    encoder_body="conv",
    decoder_body=kvae.networks.ConvDecoder(filters=48),
    seed=0,
)
minutes = recipe.train(model, train, args.epochs, BATCH_SIZE, verbose=2)
model.save(args.save)
print(f"Trained for {minutes:.1f} minutes")
print(model.diagnose(test, args.draws), flush=True)

subset = test[:96]
sampled = model.log_prob(subset, args.draws)
annealed = kvae.evaluation.annealed_log_prob(model, subset, num_steps=300, num_chains=4)
error = np.std(annealed - sampled) / len(subset) ** 0.5
print(f"NLL of {len(subset)} images: {-sampled.mean():.2f} by importance sampling, ", end="")
print(f"{-annealed.mean():.2f} by AIS (standard error of the difference {error:.2f})")
