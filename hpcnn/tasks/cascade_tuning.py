"""Finding a cascade's threshold on labelled data, measuring what it saves, and saving it."""

import json
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

import numpy as np

from hpcnn.config import CascadeConfig
from hpcnn.data.joint import check_alike
from hpcnn.data.rows import Rows
from hpcnn.data.splits import held_out_rows, split
from hpcnn.data.target import Classes
from hpcnn.errors import UserError
from hpcnn.formats import model_file
from hpcnn.inference.cascade import Cascade, Rule, for_accuracy, for_recall
from hpcnn.inference.files import open_for
from hpcnn.inference.loading import model_of
from hpcnn.inference.model import Model
from hpcnn.kernels import Array
from hpcnn.system.files import protect, refuse_others, replacing
from hpcnn.tasks.loading import paths_of, read_all

USUAL_LOSS, TIMED_VALUES = 0.001, 1 << 23


def _check(config: CascadeConfig) -> Path:
    if not (config.out and config.data):
        raise UserError("cascade needs --data, with labels, and --out")
    if (config.recall and config.accuracy_loss is not None) or (
        config.positive and not config.recall
    ):
        raise UserError("give --accuracy-loss, or else --recall and perhaps --positive")
    if (config.out / model_file.NAME).exists():
        earlier = model_file.read(config.out, with_tensors=False)
        if not (isinstance(earlier, model_file.SavedGroup) and earlier.rule):
            raise UserError(f"{config.out} holds a trained model: give another --out")
    else:
        refuse_others(config.out, ["summary.json"])
    models = map(model_file.locate, [*paths_of(config.cheap), *paths_of(config.costly)])
    protect(models, [config.out / model_file.NAME])
    return config.out


def _tuning_rows(config: CascadeConfig, model: Model) -> Iterator[Rows]:
    """With --valid-fraction, those that training held out of the same data."""
    with open_for(
        model.encoding, config.data, config.spelling, "train" if config.valid_fraction else "test"
    ) as source:
        if not config.valid_fraction:
            yield from source.chunks(model.encoding)
            return
        held_out = held_out_rows(
            sum(rows.size for rows in source.chunks(model.encoding)),
            config.valid_fraction,
            config.seed,
        )
        yield from (held for _, held in split(source.chunks(model.encoding), held_out))


def _rule(config: CascadeConfig, classes: Classes, y: Array, cheap: Array, costly: Array) -> Rule:
    if not config.recall:
        loss = USUAL_LOSS if config.accuracy_loss is None else config.accuracy_loss
        return for_accuracy(cheap, y, costly == y, loss)
    counts = np.bincount(y, minlength=classes.width)
    positive = int(classes.numbers([config.positive])[0] if config.positive else counts.argmin())
    if not counts[positive]:
        raise UserError(f"the data has no row of the class {classes.labels[positive]!r}")
    return for_recall(cheap, y, positive, config.recall)


def _rows_a_second(model: Model, parts: list[Rows]) -> float:
    def seconds() -> float:
        start = perf_counter()
        for rows in parts:
            model.outputs(rows)
        return perf_counter() - start

    return sum(rows.size for rows in parts) / min(seconds() for _ in range(3))


def _speeds(cascade: Cascade, parts: list[Rows]) -> dict[str, float]:
    own = _rows_a_second(cascade, parts)
    costly = _rows_a_second(cascade.costly, [cascade.joint.rows_of(1, rows) for rows in parts])
    return {"rows_per_s": own, "costly_rows_per_s": costly, "speedup": own / costly}


def tune(config: CascadeConfig) -> dict[str, object]:
    out, saved = _check(config), [read_all(path) for path in (config.cheap, config.costly)]
    cheap, costly = (model_of(each, config.compute.precision) for each in saved)
    check_alike([cheap.encoding, costly.encoding], [config.cheap, config.costly])
    if not isinstance(classes := cheap.encoding.target, Classes):
        raise UserError("a cascade needs classes, and these models predict numbers")
    cascade, found, timed = Cascade(cheap, costly, Rule(0)), [], list[Rows]()
    for rows in _tuning_rows(config, cascade):
        first, second = (
            model.outputs(cascade.joint.rows_of(n, rows)) for n, model in enumerate((cheap, costly))
        )
        found.append((rows.y, first, second.argmax(axis=1)))
        if sum(part.x.size for part in timed) < TIMED_VALUES:
            timed.append(rows)
    if not sum(len(answers) for _, _, answers in found):
        raise UserError("the data has no labelled rows")
    y, logits, answers = map(np.concatenate, zip(*found, strict=True))
    rule = cascade.rule = _rule(config, classes, y, logits, answers)
    passed, summary = rule.doubt(logits) >= rule.threshold, dict[str, object](rows=len(y))
    if rule.positive is not None:
        wanted = y == rule.positive
        summary |= {"positive": classes.labels[rule.positive], "positives": int(wanted.sum())}
        summary["recall"] = passed[wanted].mean()
        logits[:, rule.positive] = -np.inf
    summary["passed_on"] = passed.mean()
    summary["accuracy"] = np.mean(np.where(passed, answers, logits.argmax(axis=1)) == y)
    summary["costly_accuracy"] = np.mean(answers == y)
    summary |= _speeds(cascade, [Rows.joined(timed)])
    out.mkdir(parents=True, exist_ok=True)
    with replacing(out / model_file.NAME) as file:
        file.writelines(model_file.SavedGroup(saved, rule._asdict()).serialised())
    with replacing(out / "summary.json") as file:
        file.write(json.dumps(summary, indent=2).encode())
    return summary
