"""What a search may try, and what each trial gets: a function of the seed and its number."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from hpcnn.config import ARCHITECTURE, ModelConfig, OptimizerConfig, TrainConfig, TuneConfig
from hpcnn.config.options import WIDTHS, all_options, build, flag, flat
from hpcnn.errors import UserError, suggestion
from hpcnn.kernels import cpu
from hpcnn.kernels.streams import Stream
from hpcnn.models.recipe import recipe_of

USUAL = (
    "lr=x0.3..3",
    "weight_decay=x0.1..10",
    "dropout=0..0.3",
    "hidden=x0.5|1|2",
    "batch_size=x0.5|1|2",
)
# All trials share one encoding of the data, and are compared by one loss.
SEARCHABLE = {*all_options(ModelConfig), *all_options(OptimizerConfig), "epochs", "steps"} - {
    "model",
    "loss",
    "accumulate",
}
Settings = dict[str, Any]


@dataclass(frozen=True)
class Dimension:
    name: str
    choices: tuple[str, ...]  # or the two ends of a range
    is_range: bool
    is_relative: bool  # to the default

    @staticmethod
    def of(text: str) -> "Dimension":
        name, _, values = (part.strip() for part in text.partition("="))
        if (name := name.lstrip("-").replace("-", "_").lower()) not in SEARCHABLE:
            raise UserError(f"--search cannot vary {name!r}{suggestion(name, sorted(SEARCHABLE))}")
        choices = tuple(
            map(str.strip, values.removeprefix("x").split(".." if ".." in values else "|"))
        )
        found = Dimension(name, choices, ".." in values, values.startswith("x"))
        try:
            numbers = list(map(float, choices)) if found.is_range or found.is_relative else []
            if not all(choices) or (found.is_range and (numbers[2:] or numbers[0] >= numbers[1])):
                raise ValueError(text)
        except ValueError:
            forms = f"{name}=LOW..HIGH or '{name}=A|B', with an x first for multiples"
            raise UserError(f"--search {text!r} should be {forms}") from None
        return found

    def can_vary(self, default: object) -> bool:
        return bool(self.choices[1:] and (default or not self.is_relative))

    def _between(self, share: float) -> float:
        low, high = map(float, self.choices)
        return float(low * (high / low) ** share if low > 0 else low + (high - low) * share)

    def at(self, share: float, default: Any) -> Any:
        """The value that lies this share of the way through, from 0 to under 1."""
        chosen = (
            self._between(share) if self.is_range else self.choices[int(share * len(self.choices))]
        )
        kind = all_options(TrainConfig)[self.name].metadata["kind"]

        def rounded(value: float) -> float:
            return round(value) if kind.metavar in ("N", WIDTHS.metavar) else float(f"{value:.3g}")

        if self.is_relative and isinstance(default, tuple):
            chosen = [max(rounded(width * float(chosen)), 1) for width in default]  # type: ignore[assignment]
        elif self.is_relative:
            if not isinstance(default, int | float):
                raise UserError(f"{flag(self.name)} has no default number here to multiply")
            chosen = rounded(default * float(chosen))
        elif self.is_range:
            low, high = map(float, self.choices)
            if not low <= (chosen := rounded(exact := float(chosen))) <= high:
                chosen = exact
        return flat(build(TrainConfig, {self.name: chosen}))[self.name]


class Space:
    def __init__(self, config: TuneConfig, resolve: Callable[[TrainConfig], TrainConfig]) -> None:
        """`resolve` fills in the defaults that `train` would take."""
        self._config, self._resolve = config, resolve
        defaults = flat(resolve(config))
        self._asked = {one.name: one for one in map(Dimension.of, config.tuning.search)}
        fixed = set(ARCHITECTURE if config.init else ()) | config.given
        if config.code.forward or (config.code.stored or {}).get("is_own"):
            fixed |= all_options(ModelConfig).keys()
        if clash := min(fixed & self._asked.keys(), default=None):
            raise UserError(f"{flag(clash)} is fixed here, so --search cannot vary it")
        recipe = recipe_of(defaults["model"])
        usual = {one.name: one for one in map(Dimension.of, USUAL + recipe.space)}
        self.dimensions = {
            name: one
            for name, one in usual.items()
            if name not in fixed and recipe.takes(name) and one.can_vary(defaults[name])
        } | self._asked
        for one in self._asked.values():  # so that a bad value is refused before any trial
            for place in range(count := len(one.choices)):
                share = place if one.is_range else (place + 0.5) / count
                try:
                    one.at(share, defaults[one.name])
                except UserError as error:
                    raise UserError(f"{error}. In --search, | parts the choices") from None

    def settings(self, number: int) -> Settings:
        """Trials count from 1. The first keeps the defaults, but for what --search names."""
        key = Stream.TRIAL.key(self._config.seed, number)

        def value_of(name: str, default: object = None) -> Any:
            if number == 1 and name not in self._asked:
                return default
            share = (cpu.derive_key(key, zlib.crc32(name.encode())) >> 11) / 2**53
            return self.dimensions[name].at(share, default)

        # Defaults follow from the other choices, as a rate does from the optimizer.
        chosen = {name: value_of(name) for name, one in self._asked.items() if not one.is_relative}
        defaults = flat(self._resolve(self._with(chosen)))
        return {name: value_of(name, defaults[name]) for name in self.dimensions}

    def _with(self, settings: Settings) -> TrainConfig:
        own = build(TrainConfig, flat(self._config) | settings)
        return replace(own, code=self._config.code, given=self._config.given.union(settings))

    def config_of(self, number: int) -> TrainConfig:
        seed = (self._config.seed + number - 1) % 2**64
        return replace(self._with(self.settings(number)), seed=seed)
