"""JAX's samples a second, with batches in memory and the whole step compiled.

usage: peer_jax.py WORKLOAD [bf16]
"""

import sys
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from workloads import WORKLOADS, median_step_seconds


def gated(layers: Any, x: jax.Array) -> jax.Array:
    stem, gate, head, (gain, shift) = layers
    h = jax.nn.standardize(jax.nn.gelu(x @ stem[0] + stem[1], approximate=False)) * gain + shift
    return (h * jax.nn.silu(x @ gate[0] + gate[1]) + 0.5 * h) @ head[0] + head[1]


def main(name: str, *modes: str) -> None:
    (widths, batch, model), regression = WORKLOADS[name], WORKLOADS[name].is_npt
    dtype = jnp.bfloat16 if "bf16" in modes else jnp.float32
    rectify = jax.nn.leaky_relu if regression else jax.nn.relu
    optimizer = optax.sgd(1e-3, momentum=0.9) if regression else optax.adam(1e-3)
    random = np.random.default_rng(0)
    shapes = list(pairwise(widths))
    layers = [
        (
            jnp.asarray(random.standard_normal(shape, np.float32) / shape[0] ** 0.5),
            jnp.zeros(shape[1]),
        )
        for shape in ([shapes[0], *shapes] if model == "gated" else shapes)
    ]
    inputs = [jnp.asarray(random.random((batch, widths[0]), np.float32)) for _ in range(16)]
    targets = [
        x / 2 if regression else jnp.asarray(random.integers(widths[-1], size=batch))
        for x in inputs
    ]

    if model == "gated":
        layers.append((jnp.ones(widths[1]), jnp.zeros(widths[1])))
        targets = [jnp.asarray(random.standard_normal((batch, 1), np.float32)) for _ in inputs]

    def loss(layers: Any, x: jax.Array, y: jax.Array) -> jax.Array:
        if model == "gated":
            return jnp.abs(gated(layers, x) - y).mean()
        for number, (weight, bias) in enumerate(layers):
            x = (rectify(x) if number else x).astype(dtype)
            x = jnp.dot(x, weight.astype(dtype), preferred_element_type=jnp.float32) + bias
        if regression:
            return jnp.square(x - y).mean()
        return optax.softmax_cross_entropy_with_integer_labels(x, y).mean()

    @partial(jax.jit, donate_argnums=0)
    def step(state: Any, x: jax.Array, y: jax.Array) -> Any:
        layers, moments = state
        updates, moments = optimizer.update(jax.grad(loss)(layers, x, y), moments)
        return optax.apply_updates(layers, updates), moments

    state = layers, optimizer.init(layers)

    def run_steps(steps: int) -> None:
        nonlocal state
        for number in range(steps):
            state = step(state, inputs[number % 16], targets[number % 16])
        jax.block_until_ready(state)

    print(batch / median_step_seconds(run_steps))


if __name__ == "__main__":
    main(*sys.argv[1:])
