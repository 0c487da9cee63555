"""What a run takes from its checkpoint before it reads any data: options and the encoding."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

from hpcnn.config import SETTINGS_OF, TrainConfig
from hpcnn.config.catalogue import EXACT
from hpcnn.config.options import build, flat
from hpcnn.data.encoding import AnyEncoding, from_json
from hpcnn.training.record import FIXED, UNREMARKED, Record, as_flags, check_fixed, run_options

Config = TypeVar("Config", bound=TrainConfig)

LENGTH, SPLIT = {"epochs", "steps"}, {"valid", "valid_fraction"}


def _displaced(given: dict[str, Any], earlier: Record, ranks: int) -> Iterator[str]:
    """The earlier options that would contradict the given ones, or this number of ranks."""
    before = earlier.options
    for rivals in LENGTH, SPLIT:
        if rivals & given.keys():
            yield from rivals
    if LENGTH & given.keys() and "patience" not in earlier.given:
        yield "patience"  # it came with the default length
    if given.get("strategy", before["strategy"]) != before["strategy"]:
        yield from (name for names in SETTINGS_OF.values() for name in names)
    if given.get("compress", before["compress"]) != before["compress"]:
        yield from ("gamma", "topk")
    if earlier.total.samples and before.get("members", 1) == 1:
        yield "init"  # whatever has become of that model
    if not earlier.total.samples:  # it may have diverged at once, and is only started again
        yield from before.keys() - {*FIXED, *UNREMARKED}
    if before["grid"] and (earlier.chosen or ranks % math.prod(before["grid"])):
        yield "grid"


def take_over(config: Config, earlier: Record, ranks: int) -> tuple[Config, AnyEncoding | None]:
    """The options of an earlier run wherever none are given, and its encoding."""
    now = run_options(config)
    given = {name: now[name] for name in config.given if name in now}
    check_fixed(given, earlier.options)
    left_out = {*given, *_displaced(given, earlier, ranks)}
    taken = {n: value for n, value in earlier.options.items() if n in now and n not in left_out}
    recalled = [name for name in earlier.given if name in taken]
    # These two give the same result, and auto keeps the earlier one wherever it fits.
    auto = {"strategy": "auto"} if taken.get("strategy") in EXACT else {}
    resumed = replace(
        build(type(config), flat(config) | taken | auto),
        given=config.given.union(recalled),
        code=config.code.resuming(earlier.network, earlier.options),
        recalled=as_flags({name: taken[name] for name in recalled}),
    )
    return resumed, from_json(earlier.encoding) if earlier.encoding else None
