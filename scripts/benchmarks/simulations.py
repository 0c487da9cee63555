"""Cheap stand-ins for simulations. Each takes a column for each parameter, and gives rows.

Borehole is from Morris, Mitchell and Ylvisaker, piston from Kenett and Zacks, and the wing's weight
from Forrester, Sobester and Keane. Nothing was tuned to that one, or to Lorenz's equations.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Simulation(NamedTuple):
    function: Callable[..., np.ndarray]
    ranges: dict[str, tuple[float, float]]

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self.function(**dict(zip(self.ranges, x.T[:, :, None], strict=True)))

    def runs(self, count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.transpose(list(self.ranges.values()))
        x = np.random.default_rng(seed).uniform(low, high, (count, len(low)))
        return x, self(x)


SIMULATIONS: dict[str, Simulation] = {}


def within(**ranges: tuple[float, float]) -> Callable[[Callable[..., np.ndarray]], None]:
    return lambda function: SIMULATIONS.update({function.__name__: Simulation(function, ranges)})


@within(
    radius=(0.05, 0.15),
    reach=(100, 50_000),
    upper_flow=(63_070, 115_600),
    upper_head=(990, 1110),
    lower_flow=(63.1, 116),
    lower_head=(700, 820),
    length=(1120, 1680),
    conductivity=(9855, 12_045),
)
def borehole(radius, reach, upper_flow, upper_head, lower_flow, lower_head, length, conductivity):
    aquifers = np.log(reach / radius) * (1 / upper_flow + 1 / lower_flow)
    hole = 2 * length / (radius**2 * conductivity)
    return 2 * np.pi * (upper_head - lower_head) / (aquifers + hole)


@within(
    mass=(30, 60),
    area=(0.005, 0.02),
    volume=(0.002, 0.01),
    spring=(1000, 5000),
    pressure=(90_000, 110_000),
    ambient=(290, 296),
    filling=(340, 360),
)
def piston(mass, area, volume, spring, pressure, ambient, filling):
    energy = pressure * volume * ambient / filling
    load = pressure * area + 2 * 9.81 * mass - spring * volume / area
    stroke = (np.sqrt(load**2 + 4 * spring * energy) - load) / (2 * spring)
    return 2 * np.pi * np.sqrt(mass / (spring + energy / stroke**2))


@within(
    amplitude=(0.5, 2),
    damping=(0.1, 1),
    frequency=(2, 8),
    phase=(0, np.pi),
    offset=(-0.5, 0.5),
    drift=(-0.1, 0.1),
)
def oscillator(amplitude, damping, frequency, phase, offset, drift):
    times = np.linspace(0, 4, 200)
    swing = np.exp((1j * frequency - damping) * times + 1j * phase).real
    return offset + drift * times + amplitude * swing


@within(
    area=(150, 200),
    fuel=(220, 300),
    aspect=(6, 10),
    sweep=(-10, 10),
    pressure=(16, 45),
    taper=(0.5, 1),
    thickness=(0.08, 0.18),
    load=(2.5, 6),
    gross=(1700, 2500),
    paint=(0.025, 0.08),
)
def wing(area, fuel, aspect, sweep, pressure, taper, thickness, load, gross, paint):
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    loads = fuel**0.0035 * pressure**0.006 * (load * gross) ** 0.49
    return 0.036 * area**0.758 * shape * loads + area * paint


@within(sigma=(8, 12), rho=(24, 32), beta=(2, 3), x=(1, 5), y=(1, 5), z=(10, 20))
def lorenz(sigma, rho, beta, x, y, z):
    """The three coordinates at 20 times up to 1, by Runge and Kutta's method."""

    def slope(state: np.ndarray) -> np.ndarray:
        x, y, z = state
        return np.array([sigma * (y - x), x * (rho - z) - y, x * y - beta * z])

    state, path, h = np.array([x, y, z]), [], 0.005
    for step in range(1, 201):
        k1 = slope(state)
        k2 = slope(state + h / 2 * k1)
        k3 = slope(state + h / 2 * k2)
        state = state + h / 6 * (k1 + 2 * k2 + 2 * k3 + slope(state + h * k3))
        path += list(state) if step % 10 == 0 else []
    return np.hstack(path)
