"""How good are the defaults on MNIST, and how legible are an exported model's samples?"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import tensorflow as tf
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

import kvae

ROOT = Path(__file__).parent.parent


def legibility(classifier: MLPClassifier, images: np.ndarray) -> str:
    probability = classifier.predict_proba(np.clip(images, 0, 1).reshape(len(images), -1))
    rarest = np.bincount(probability.argmax(1), minlength=10).min() / len(images)
    return f"sure of {(probability.max(1) > 0.9).mean():.1%}, rarest digit {rarest:.1%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--export", default=str(ROOT / "saved_models" / "mnist_pretrained"))
    parser.add_argument("--export-only", action="store_true", help="do not train the defaults")
    args = parser.parse_args()
    mnist = np.load(ROOT / "examples" / "data" / "mnist.npz")
    x_train, x_test = (mnist[name].astype("float32") / 255 for name in ("x_train", "x_test"))

    warnings.simplefilter("ignore", ConvergenceWarning)
    classifier = MLPClassifier((256,), max_iter=8, random_state=0)
    classifier.fit(x_train.reshape(len(x_train), -1), mnist["y_train"])
    print("Test digits:", legibility(classifier, x_test))
    exported = tf.saved_model.load(args.export).sample_mean(2000, seed=0)
    print("Export:", legibility(classifier, exported.numpy()))
    if not args.export_only:
        model = kvae.VAE(latent_dim=16, seed=0)
        model.fit(x_train, epochs=10, verbose=0)
        print("Defaults:", legibility(classifier, model.sample_mean(2000, seed=0)))
        print(f"Defaults: test MSE {np.mean((model.reconstruct(x_test) - x_test) ** 2):.4f}")


if __name__ == "__main__":
    main()
