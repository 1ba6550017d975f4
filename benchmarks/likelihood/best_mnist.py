"""The best recipe for dynamically binarised MNIST, scored by importance sampling and by AIS.

Most epochs train the ELBO, which is cheap. The last few train IWAE, which frees the decoder from
having to suit a Gaussian posterior.
"""

import argparse

import numpy as np
import recipe

import kvae
from kvae.objectives import ELBO, IWAE, Objective

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, nargs=2, default=[130, 16], metavar=("ELBO", "IWAE"))
parser.add_argument("--draws", type=int, default=5000)
parser.add_argument("--held-out", action="store_true", help="score training images, to tune on")
parser.add_argument("--save", default="runs/best_mnist.keras")
args = parser.parse_args()
train, test = recipe.mnist(args.held_out)


def make(objective: Objective) -> kvae.VAE:
    model = kvae.VAE(
        latent_dim=48,
        likelihood=kvae.likelihoods.Bernoulli(binarize=True),
        prior=kvae.priors.FlowPrior(couplings=8),
        objective=objective,
        seed=0,
    )
    model.adapt(train)
    return model


first, model = make(ELBO(warmup_steps=3000)), make(IWAE(8))
minutes = recipe.train(first, train, args.epochs[0], 200, 3e-3, 0.05, last_share=0.2, verbose=2)
model.set_weights(first.get_weights())
minutes += recipe.train(model, train, args.epochs[1], 100, 7e-4, 0.05, verbose=2)
model.save(args.save)
print(f"Trained for {minutes:.1f} minutes")
print(model.diagnose(test, args.draws), flush=True)

subset = test[:96]
sampled = model.log_prob(subset, args.draws)
annealed = kvae.evaluation.annealed_log_prob(model, subset, num_steps=300, num_chains=4)
error = np.std(annealed - sampled) / len(subset) ** 0.5
print(f"NLL of {len(subset)} images: {-sampled.mean():.2f} by importance sampling, ", end="")
print(f"{-annealed.mean():.2f} by AIS (standard error of the difference {error:.2f})")
