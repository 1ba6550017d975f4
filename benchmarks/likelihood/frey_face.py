"""The Gaussian decoder with 10 latents on Frey Face, as in Kingma and Welling (2014)."""

import argparse

import numpy as np
import recipe

import kvae

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", help="a .npy file of the faces, (1965, 28, 20) in uint8")
parser.add_argument("--epochs", type=int, default=150)
args = parser.parse_args()

faces = np.random.default_rng(0).permutation(np.load(args.data)).astype("float32") / 255
test, train = np.split(faces, [len(faces) // 10])
model = kvae.VAE(latent_dim=10, decoder_body=kvae.networks.MLP(dropout=0.1), seed=0)
minutes = recipe.train(model, train, args.epochs, batch_size=100, rate=1e-3)
print(f"Trained for {minutes:.1f} minutes")
print(model.diagnose(test))
