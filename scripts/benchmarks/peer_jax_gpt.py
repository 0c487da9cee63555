"""The twin of peer_torch_gpt.py in JAX, with the whole step compiled.

usage: peer_jax_gpt.py WORKLOAD [bf16]
"""

import sys
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from workloads import LANGUAGE_MODELS, Shape, median_step_seconds


def first_weights(shape: Shape, random: np.random.Generator) -> dict[str, Any]:
    def matrix(*sides: int) -> jax.Array:
        return jnp.asarray(0.02 * random.standard_normal(sides, np.float32))

    def norm() -> tuple[jax.Array, jax.Array]:
        return jnp.ones(width), jnp.zeros(width)

    width = shape.width
    sides = (width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)
    blocks = [
        [norm(), norm(), *((matrix(*pair), jnp.zeros(pair[1])) for pair in sides)]
        for _ in range(shape.layers)
    ]
    table, positions = matrix(shape.vocabulary, width), matrix(shape.context, width)
    return {"table": table, "positions": positions, "blocks": blocks, "norm": norm()}


def mean_loss(heads: int, dtype: Any, weights: dict[str, Any], text: jax.Array) -> jax.Array:
    def dense(x: jax.Array, weight: jax.Array, bias: Any = 0) -> jax.Array:
        left, right = x.astype(dtype), weight.astype(dtype)
        return jnp.dot(left, right, preferred_element_type=jnp.float32) + bias

    def norm(x: jax.Array, gain: jax.Array, shift: jax.Array) -> jax.Array:
        return jax.nn.standardize(x) * gain + shift

    x = weights["table"][text[:, :-1]] + weights["positions"]
    for first_norm, second_norm, attention_in, attention_out, feed_in, feed_out in weights[
        "blocks"
    ]:
        three = jnp.split(dense(norm(x, *first_norm), *attention_in), 3, axis=2)
        split = (part.reshape(*x.shape[:2], heads, -1) for part in three)
        read = jax.nn.dot_product_attention(*split, is_causal=True)
        x += dense(read.reshape(x.shape), *attention_out)
        wide = jax.nn.gelu(dense(norm(x, *second_norm), *feed_in), approximate=False)
        x += dense(wide, *feed_out)
    logits = dense(norm(x, *weights["norm"]), weights["table"].T)
    return optax.softmax_cross_entropy_with_integer_labels(logits, text[:, 1:]).mean()


def main(name: str, *modes: str) -> None:
    shape, random, optimizer = LANGUAGE_MODELS[name], np.random.default_rng(0), optax.adamw(1e-3)
    loss = partial(mean_loss, shape.heads, jnp.bfloat16 if "bf16" in modes else jnp.float32)
    sides = 16, shape.sequences, shape.context + 1
    texts = list(jnp.asarray(random.integers(shape.vocabulary, size=sides)))

    @partial(jax.jit, donate_argnums=0)
    def step(state: Any, text: jax.Array) -> Any:
        weights, moments = state
        updates, moments = optimizer.update(jax.grad(loss)(weights, text), moments, weights)
        return optax.apply_updates(weights, updates), moments

    state = (weights := first_weights(shape, random)), optimizer.init(weights)

    def run_steps(steps: int) -> None:
        nonlocal state
        for number in range(steps):
            state = step(state, texts[number % 16])
        jax.block_until_ready(state)

    print(shape.batch / median_step_seconds(run_steps))


if __name__ == "__main__":
    main(*sys.argv[1:])
