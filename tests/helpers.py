import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
from scipy import ndimage, stats

import kvae

ROOT = Path(__file__).parent.parent


def small_vae(latent_dim=2, eager=False, optimizer=None, **kwargs):
    """A model that is quick to trace. `eager` skips tracing, which suits a few steps."""
    bodies = {name: kvae.networks.MLP(8, 0) for name in ("encoder_body", "decoder_body")}
    model = kvae.VAE(latent_dim, **{"seed": 0, **bodies, **kwargs})
    if eager or optimizer:
        model.compile(optimizer, run_eagerly=eager)
    return model


def small_ladder(eager=False, width=2, **kwargs):
    model = kvae.VAE(3, latents=kvae.latents.Ladder(width, groups=1), seed=0, **kwargs)
    if eager:
        model.compile(run_eagerly=True)
    return model


def photographs(count):
    """Smooth colour fields of 12 x 10 pixels, with a little grain."""
    random = np.random.default_rng(0)
    fields = ndimage.gaussian_filter(random.normal(size=(count, 12, 10, 3)), (0, 3, 3, 1))
    return (128 + 400 * fields + random.normal(0, 3, fields.shape)).clip(0, 255).astype("uint8")


def assert_same_weights(first, second, tolerance=0.0):
    for a, b in zip(first.get_weights(), second.get_weights(), strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def run_python(*args, **kwargs):
    done = subprocess.run(
        [sys.executable, *map(str, args)], capture_output=True, text=True, **kwargs
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def grid(latent_dim, limit=8.0, points=301):
    """Points [G, J] that cover a cube, and the log of each one's volume."""
    axis = np.linspace(-limit, limit, points)
    z = np.stack(np.meshgrid(*[axis] * latent_dim), -1).reshape(-1, latent_dim)
    return z.astype("float32"), latent_dim * np.log(axis[1] - axis[0])


def without_units(model):
    """Makes the heads of a Gaussian its means and scales, as they are."""
    for name, value in {"location": 0, "unit": 1, "floor": 0}.items():
        getattr(model.likelihood, name).assign(np.full(model.likelihood.size, value))


class LinearGaussian:
    """x = z W + b + noise, whose evidence and posterior are known in closed form.

    `model` is a VAE with that decoder. Its encoder is near the true posterior, but off in both
    mean and scale. The sizes all differ, so that a wrong broadcast shows: B=7, D=5, J=2.
    """

    def __init__(self, noise=0.7, **kwargs):
        random = np.random.default_rng(0)
        self.w, self.b = random.normal(size=(2, 5)), random.normal(size=5)
        self.noise = noise * np.linspace(0.8, 1.2, 5)
        self.covariance = self.w.T @ self.w + np.diag(self.noise**2)
        self.x = random.multivariate_normal(self.b, self.covariance, 7).astype("float32")
        self.posterior_covariance = np.linalg.inv(np.eye(2) + self.w / self.noise**2 @ self.w.T)
        self.gain = (self.w / self.noise**2).T @ self.posterior_covariance
        self.posterior_mean = (self.x - self.b) @ self.gain
        self.q_mean = 0.9 * self.posterior_mean + 0.1
        self.q_scale = 1.4 * np.sqrt(np.diag(self.posterior_covariance))
        self.model = self._model(**kwargs)

    def _model(self, **kwargs):
        bodies = {name: keras.layers.Identity() for name in ("encoder_body", "decoder_body")}
        model = kvae.VAE(2, seed=0, **bodies, **kwargs)
        model.adapt(self.x)
        without_units(model)
        loc, scale = model.decoder.heads
        loc.set_weights([self.w, self.b])
        scale.set_weights([np.zeros((2, 5)), np.log(np.expm1(self.noise))])
        loc, scale = model.encoder.heads
        loc.set_weights([0.9 * self.gain, 0.1 - 0.9 * self.b @ self.gain])
        scale.set_weights([np.zeros((5, 2)), np.log(np.expm1(self.q_scale))])
        return model

    def log_prob(self, x=None):
        return stats.multivariate_normal(self.b, self.covariance).logpdf(self.x if x is None else x)

    def kl(self):
        return 0.5 * (self.q_mean**2 + self.q_scale**2 - 1 - np.log(self.q_scale**2)).sum(-1)

    def reconstruction(self):
        at_mean = stats.norm(self.q_mean @ self.w + self.b, self.noise).logpdf(self.x).sum(-1)
        return at_mean - 0.5 * (self.q_scale**2 @ self.w**2 / self.noise**2).sum()

    def elbo(self):
        return self.reconstruction() - self.kl()

    def terms(self, objective, seed=0, step=None, x=None):
        """Runs `objective` on the model's distributions."""
        batch = self.model.encoder.batch(self.x if x is None else x)
        joint = self.model._inference.infer(batch)
        q = joint.q
        return objective(q, joint.prior, joint.log_likelihood, kvae.noise.make_seed(seed), step)


def _uniform(high=1.0):
    return (high * np.random.default_rng(0).random((30, 4, 5))).astype("float32")


# Between them these hold every part. Each makes the arguments of a VAE, and data for it.
COMBINATIONS = {
    "gaussian": lambda: (
        {"likelihood": "gaussian", "prior": "normal", "posterior": "normal", "objective": "elbo"},
        _uniform(),
    ),
    "bernoulli": lambda: (
        {
            "likelihood": kvae.likelihoods.Bernoulli(binarize=True),
            "prior": kvae.priors.VampPrior(6),
            "posterior": kvae.posteriors.FlowPosterior(2, 4),
            "objective": kvae.objectives.IWAE(4),
        },
        _uniform(),
    ),
    "logistic": lambda: (
        {
            "likelihood": "logistic",
            "prior": kvae.priors.FlowPrior(2, 4),
            "objective": kvae.objectives.ELBO(2, beta=2, warmup_steps=3, free_bits=1e-4),
            "encoder_body": kvae.networks.ConvEncoder(2, width=4),
            "decoder_body": kvae.networks.ConvDecoder(2, width=4),
        },
        _uniform(255).round(),
    ),
    "pixels": lambda: ({"likelihood": "pixels"}, _uniform(255).round().reshape(30, 5, 2, 2)),
    "student_t": lambda: (
        {"likelihood": "student_t", "prior": kvae.priors.MixturePrior(4)},
        np.where(_uniform() < 0.2, np.nan, _uniform()),
    ),
    "categorical": lambda: ({"likelihood": "categorical"}, _uniform(3).round()),
    "counts": lambda: ({"likelihood": "counts"}, _uniform(9).round()),
    "size_factor": lambda: (
        {"likelihood": kvae.likelihoods.NegativeBinomial(size_factor=True), "objective": "tc"},
        _uniform(9).round(),
    ),
    "signals": lambda: (
        {
            "objective": "mmd",
            "prior": kvae.priors.MixturePrior(2),
            "encoder_body": kvae.networks.ConvEncoder(2, width=4),
            "decoder_body": kvae.networks.ConvDecoder(2, width=4),
        },
        np.where(np.arange(20) < 10 + np.arange(30)[:, None], _uniform().reshape(30, 20), np.nan),
    ),
    "tokens": lambda: ({"latents": kvae.latents.Tokens((3, 2))}, _uniform()),
    "columns": lambda: (
        {
            "likelihood": kvae.likelihoods.Columns(
                [("gaussian", 9), ("categorical", 6), ("counts", 5)]
            )
        },
        _uniform(3).round().reshape(30, 20),
    ),
}
