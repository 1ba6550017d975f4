"""What each part buys on dynamically binarised MNIST, with the same networks and steps."""

import argparse
from typing import Any

import recipe

import kvae
from kvae.objectives import ELBO, IWAE

BATCH_SIZE = 200

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=6)
parser.add_argument("--rows", type=int, default=1000, help="the test images to score")
parser.add_argument("--draws", type=int, default=500)
args = parser.parse_args()

train, test = recipe.mnist()
steps = recipe.count_steps(train, args.epochs, BATCH_SIZE)
CHANGES: dict[str, dict[str, Any]] = {
    "none": {},
    "KL warm-up": {"objective": ELBO(warmup_steps=steps // 4)},
    "free bits, 0.5": {"objective": ELBO(free_bits=0.5)},
    "beta = 4": {"objective": ELBO(beta=4)},
    "IWAE, K = 5": {"objective": IWAE(5)},
    "mixture prior": {"prior": "mixture"},
    "VampPrior": {"prior": "vamp"},
    "flow prior": {"prior": "flow"},
    "flow posterior": {"posterior": "flow"},
    "flow prior and IWAE": {"prior": "flow", "objective": IWAE(5)},
}
print("| Change | NLL | -ELBO | Active units | Seconds |\n|---|---|---|---|---|")
for name, change in CHANGES.items():
    model = kvae.VAE(32, likelihood=kvae.likelihoods.Bernoulli(binarize=True), seed=0, **change)
    minutes = recipe.train(model, train, args.epochs, BATCH_SIZE)
    report = model.diagnose(test[: args.rows], args.draws)
    cells = f"{-report.log_prob:.1f} | {-report.elbo:.1f} | {report.active_units}"
    print(f"| {name} | {cells} | {60 * minutes:.0f} |", flush=True)
