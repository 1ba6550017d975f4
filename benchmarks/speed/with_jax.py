"""A whole epoch in one `lax.scan`."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
import workload as w

OPTIMIZER = optax.adam(1e-3)


def initial(key: jax.Array, inputs: int, outputs: int) -> list[Any]:
    shapes = [(inputs, w.HIDDEN), (w.HIDDEN, w.HIDDEN), (w.HIDDEN, outputs)]
    glorot = jax.nn.initializers.glorot_uniform()
    keys = jax.random.split(key, 3)
    return [(glorot(k, shape), jnp.zeros(shape[1])) for k, shape in zip(keys, shapes, strict=True)]


def mlp(layers: list[Any], x: jax.Array) -> jax.Array:
    for kernel, bias in layers[:-1]:
        x = jnp.tanh(x @ kernel + bias)
    return x @ layers[-1][0] + layers[-1][1]


def loss(params: Any, x: jax.Array, key: jax.Array) -> jax.Array:
    mean, log_variance = jnp.split(mlp(params[0], x), 2, -1)
    logits = mlp(params[1], mean + jnp.exp(log_variance / 2) * jax.random.normal(key, mean.shape))
    kl = 0.5 * (mean**2 + jnp.exp(log_variance) - 1 - log_variance).sum()
    return (optax.sigmoid_binary_cross_entropy(logits, x).sum() + kl) / w.BATCH


@jax.jit
def run_epoch(state: Any, data: jax.Array) -> tuple[Any, jax.Array]:
    def step(state: Any, index: jax.Array) -> tuple[Any, jax.Array]:
        params, moments, key = state
        key, draw = jax.random.split(key)
        value, gradients = jax.value_and_grad(loss)(params, data[index], draw)
        updates, moments = OPTIMIZER.update(gradients, moments)
        return (optax.apply_updates(params, updates), moments, key), value

    order = jax.random.permutation(jax.random.fold_in(state[2], 0), len(data))
    return jax.lax.scan(step, state, order.reshape(-1, w.BATCH))


def train(rows: int) -> w.Work:
    data, keys = jnp.asarray(w.digits(rows)), jax.random.split(jax.random.key(0), 3)
    params = initial(keys[0], w.PIXELS, 2 * w.LATENTS), initial(keys[1], w.LATENTS, w.PIXELS)
    state = params, OPTIMIZER.init(params), keys[2]

    def epoch() -> float:
        nonlocal state
        state, losses = run_epoch(state, data)
        return -float(losses.mean())

    return epoch


if __name__ == "__main__":
    w.serve(globals())
