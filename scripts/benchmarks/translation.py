"""seq2seq beside the same model in PyTorch, and what each of its techniques adds.

usage: translation.py RUN MULTI30K_FOLDER [training] [softmax] [decoding]
RUN has the default settings. The folder has train and test_2016_flickr, .en.gz and .de.gz.
"""

import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch
import torch_translator

from hpcnn.config import TrainConfig
from hpcnn.config.options import build
from hpcnn.data.corpus import Corpus
from hpcnn.data.schedule import Schedule
from hpcnn.data.text.encoding import TextEncoding, Vocabulary
from hpcnn.data.text.lines import lines_of
from hpcnn.data.text.pairs import Pairs
from hpcnn.formats import model_file
from hpcnn.inference.translation.beam import Hypothesis
from hpcnn.inference.translation.scoring import bleu
from hpcnn.inference.translation.translator import Translator
from hpcnn.kernels import Array, cpu
from hpcnn.kernels.backend import Packed
from hpcnn.models.recording import network_in
from hpcnn.parallel.world import World
from hpcnn.training.preparation import load_corpus
from hpcnn.training.setup import settle, trainer_of
from hpcnn.training.trainer import Trainer

STEPS, TIMED_SENTENCES = 8, 100


def seconds_of(contenders: dict[str, Callable[[], object]], repeats: int = 3) -> dict[str, float]:
    """They take turns, after one untimed round."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(repeats + 1):
        for name, work in contenders.items():
            start = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - start)
    return {name: median(found[1:]) for name, found in times.items()}


class Backend:
    """The compiled kernels, for a subclass to undo one fusion."""

    def __getattr__(self, name: str) -> Any:
        return getattr(cpu, name)


class ProductAStep(Backend):
    def gemm(
        self, a: Array, b: Any, out: Array, accumulate: bool = False, *rest: Any, **more: Any
    ) -> Array:
        if isinstance(b, Packed) or (b.shape[1] != 4 * b.shape[0] and b.shape[1] != 8 * b.shape[0]):
            return cpu.gemm(a, b, out, accumulate, *rest, **more)
        for rows in (slice(start, start + 80) for start in range(0, len(a), 80)):
            for gate in np.array_split(np.arange(b.shape[1]), 4):
                columns = slice(gate[0], gate[-1] + 1)
                bias = None if not rest or rest[0] is None else rest[0][0, columns]
                cpu.gemm(a[rows], b[:, columns], out[rows, columns], accumulate, bias)
        return out


class CellInNumPy(Backend):
    def cell(
        self, gates: Array, product: Array, _: Array, before: Array, h: Array, c: Array
    ) -> None:
        gates += product
        first, keep, fresh, shown = np.split(gates, 4, axis=1)
        keep += 1
        for gate in (first, keep, shown):
            gate[...] = 1 / (1 + np.exp(-gate))
        c[...] = keep * before + first * np.tanh(fresh, out=fresh)
        h[...] = shown * np.tanh(c)


def corpus_of(data: list[Any], **options: Any) -> Corpus:
    return load_corpus(
        build(TrainConfig, {"model": "seq2seq", "data": data, **options}), World.start()
    )


def stepper(
    corpus: Corpus, kernels: Any = cpu, **options: Any
) -> tuple[Trainer, Callable[[], None]]:
    config, world = build(TrainConfig, {"model": "seq2seq", **options}), World.start()
    trainer = trainer_of(settle(config, corpus, world), world)
    trainer.run.kernels = kernels

    def run() -> None:
        for assignment in map(trainer.strategy.assignment, range(STEPS)):
            trainer.gradient(assignment)
            trainer.strategy.update(assignment)

    return trainer, run


def batches_of(trainer: Trainer) -> Iterable[Any]:
    schedule = trainer.schedule
    return (
        trainer.corpus.train.take(schedule.indices(s, range(schedule.batch_size(s))))
        for s in range(STEPS)
    )


def peer_stepper(trainer: Trainer, packs: bool) -> Callable[[], None]:
    tensors = {p.name: p.values for p in trainer.strategy.parameters}
    model = torch_translator.Translator(tensors, len(trainer.corpus.encoding.target), 0.25, packs)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    batches = [[torch.tensor(side.T).long() for side in rows[:2]] for rows in batches_of(trainer)]

    def run() -> None:
        for batch in batches:
            model(*batch).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimizer.step()
            optimizer.zero_grad()

    return run


def training(corpus: Corpus, *_: Path) -> None:
    trainer, ours = stepper(corpus)
    mixed, unbucketed = stepper(corpus)
    mixed.schedule = Schedule(
        len(corpus.train), len(corpus.train) // trainer.schedule.steps_per_epoch, STEPS, 0
    )
    mixed.strategy.job = replace(mixed.strategy.job, schedule=mixed.schedule)
    contenders = {
        f"PyTorch, {name}": peer_stepper(trainer, name == "packed") for name in ("packed", "padded")
    }
    contenders |= {"hpcnn": ours, "without buckets": unbucketed}
    contenders["an input product for each gate and time"] = stepper(corpus, ProductAStep())[1]
    contenders["the forward cell in NumPy"] = stepper(corpus, CellInNumPy())[1]
    contenders |= {name: stepper(corpus, precision=name)[1] for name in ("int16", "int8")}
    for name, seconds in seconds_of(contenders, 2).items():
        words = sum(
            (rows.y >= 0).sum() for rows in batches_of(mixed if "buckets" in name else trainer)
        )
        print(f"{name:42}{words / seconds:8,.0f} target tokens a second", flush=True)


def softmax(corpus: Corpus, *_: Path) -> None:
    """The same sentences, with words drawn by Zipf's law from a vocabulary of 100,000."""
    target, size = corpus.train.target, 100_000
    words = (size ** np.random.default_rng(0).random(len(target.words))).astype(np.int32)
    encoding = TextEncoding(corpus.encoding.source, Vocabulary([""] * (size - 2)))
    large = replace(
        corpus, encoding=encoding, train=Pairs(corpus.train.source, target._replace(words=words))
    )
    contenders = {f"{n or size:,} words": stepper(large, softmax_sample=n)[1] for n in (0, 16_000)}
    for name, seconds in seconds_of(contenders, 1).items():
        print(f"a softmax over {name}: {seconds / STEPS:.2f} s a step", flush=True)


def decoding(_: Corpus, run: Path, folder: Path) -> None:
    cpu.use_threads(1)
    torch.set_num_threads(1)
    lines, references = (list(lines_of(folder / f"test_2016_flickr.{s}.gz")) for s in ("en", "de"))
    saved = model_file.read(run)
    network, source = network_in(saved), saved.encoding.source

    def ours(precision: str, members: int = 1, **settings: Any) -> Callable[[list[str]], list[str]]:
        translator = Translator(saved.encoding, [(network, saved.tensors)] * members, precision)
        return lambda some: translator.translate(some, **settings)

    peer = torch_translator.Translator(saved.tensors, len(saved.encoding.target), 0, False).eval()
    speller = Translator(saved.encoding, [(network, saved.tensors)], "fp32")

    def theirs(some: list[str]) -> list[str]:
        found = (peer.translate(source.numbers(source.split(line)), 5) for line in some)
        return [speller.text_of(Hypothesis(words, words)) for words in found]

    translators = {
        "PyTorch": theirs,
        "fp32, full vocabulary": ours("fp32", full_vocabulary=True),
        "and shortlists": ours("fp32"),
        "and int8": ours("int8"),
        "the same, greedy": ours("int8", beam=1),
        "the same, as an ensemble of two copies": ours("int8", 2),
    }
    some = lines[:TIMED_SENTENCES]
    alone = seconds_of(
        {name: lambda t=t: [t([line]) for line in some] for name, t in translators.items()}
    )
    for name, translate in translators.items():
        start, score = time.perf_counter(), bleu(translate(lines), references)
        each = (time.perf_counter() - start) / len(lines)
        ratio, single = alone["PyTorch"] / alone[name], alone[name] / len(some)
        figures = f"{1e3 * single:6.2f} ms alone ({ratio:.2f} x), {1e3 * each:.2f} ms in the file"
        print(f"{name:40}{figures}, BLEU {score:.2f}", flush=True)


def main(run: str, folder: str, *parts: str) -> None:
    torch.set_flush_denormal(True)
    data = [f"{folder}/train.{language}.gz" for language in ("en", "de")]
    corpus = corpus_of(data)
    for part in (training, softmax, decoding):
        if part.__name__ in parts or not parts:
            part(corpus, Path(run), Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
