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


def main(name: str, *modes: str) -> None:
    (widths, batch, _), regression = WORKLOADS[name], WORKLOADS[name].is_npt
    dtype = jnp.bfloat16 if "bf16" in modes else jnp.float32
    rectify = jax.nn.leaky_relu if regression else jax.nn.relu
    optimizer = optax.sgd(1e-3, momentum=0.9) if regression else optax.adam(1e-3)
    random = np.random.default_rng(0)
    layers = [
        (
            jnp.asarray(random.standard_normal(shape, np.float32) / shape[0] ** 0.5),
            jnp.zeros(shape[1]),
        )
        for shape in pairwise(widths)
    ]
    inputs = [jnp.asarray(random.random((batch, widths[0]), np.float32)) for _ in range(16)]
    targets = [
        x / 2 if regression else jnp.asarray(random.integers(widths[-1], size=batch))
        for x in inputs
    ]

    def loss(layers: Any, x: jax.Array, y: jax.Array) -> jax.Array:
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
