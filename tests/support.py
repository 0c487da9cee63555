"""Small data sets, and ways to run hpcnn on them."""

import csv
import io
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcnn.config import DataConfig, SpellingConfig, TrainConfig
from hpcnn.config.options import build
from hpcnn.data.array_features import ArrayFeatures
from hpcnn.data.corpus import Corpus, open_corpus
from hpcnn.data.encoding import Encoding
from hpcnn.data.filling import cache_files
from hpcnn.data.rows import Rows, StoredRows
from hpcnn.data.table.columns import Category, TableFeatures
from hpcnn.data.target import Classes
from hpcnn.data.text.encoding import TextEncoding, Vocabulary
from hpcnn.data.text.pairs import Pairs, Side
from hpcnn.data.text.tokenizer import Tokenizer
from hpcnn.data.text.windows import Windows

DIVISIONS = {  # into nodes: from a rank and the size of its world to its node
    "one node": lambda rank, size: 0,
    "a node each": lambda rank, size: rank,
    "pairs": lambda rank, size: rank // 2,
    "dealt round": lambda rank, size: rank % 2,
    "uneven": lambda rank, size: rank > size // 3,
}


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def blobs(rows, width=11, classes=3, seed=0):
    y = (np.arange(rows) % classes).astype(np.int32)
    return normal(rows, width, seed=seed) + 1.5 * normal(classes, width, seed=99)[y], y


def save_blobs(name="blobs.npz", rows=300):
    x, y = blobs(rows)
    np.savez(name, x=x, y=y)
    return name


def corpus_of(rows, valid_rows=10, width=11, classes=3):
    encoding = Encoding(ArrayFeatures([width], [0], [1]), Classes(["y"], list(range(classes))))
    parts = (blobs(count, width, classes, seed) for seed, count in enumerate((rows, valid_rows)))
    return Corpus(encoding, *(StoredRows(Rows(x, y)) for x, y in parts))


def network_for(encoding, **options):
    from hpcnn.models.recording import network_of

    config = build(TrainConfig, {"model": "mlp", **options})
    return network_of(config.network, encoding, config.code)


def trainer_for(world, corpus, **options):
    from hpcnn.training.setup import settle, trainer_of

    return trainer_of(settle(build(TrainConfig, options), corpus, world), world)


def one_epoch(trainer):
    from hpcnn.training.trainer import Effort

    effort, end = Effort(), trainer.schedule.epoch_end(trainer.strategy.step)
    while trainer.strategy.step < end:
        effort.add(trainer.round(end))
    return effort


def train_to_the_end(trainer):
    """The mean loss of each epoch."""
    losses = []
    while trainer.strategy.step < trainer.schedule.total_steps:
        losses.append(one_epoch(trainer).mean_loss)
    return losses


def whole_weights(trainer):
    """The agreed model as one vector, on every rank."""
    strategy = trainer.strategy
    with strategy.agreed_model():
        strips = [
            strip.flatten() for p in strategy.parameters for strip in strategy.strips(p, p.values)
        ]
    return trainer.world.on_root(lambda: np.concatenate(strips))


def python(*arguments, ranks=1, env=None, timeout=280):
    launcher = ["mpiexec", "-n", str(ranks)] if ranks > 1 else []
    command = [*launcher, sys.executable, *map(str, arguments)]
    # os.environ, unlike the C environment, has nothing that MPI_Init may have added here.
    environment = {**os.environ, **(env or {})}
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=timeout)


def command(*arguments, env=None, **settings):
    """Other tests have the other cores, so it takes one thread unless it asks for --threads."""
    return python("-m", "hpcnn", *arguments, env={"OMP_NUM_THREADS": "1"} | (env or {}), **settings)


def succeed(*arguments, **settings):
    result = command(*arguments, **settings)
    assert result.returncode == 0, result.stderr
    return result.stdout


def refusal(*arguments, status=2, **settings):
    """The one line that a command fails with."""
    result = command(*arguments, **settings)
    assert (result.returncode, len(result.stderr.splitlines())) == (status, 1), result.stderr
    return result.stderr


def train(*arguments, out="run", **settings):
    succeed("train", *arguments, "--out", out, **settings)
    return json.loads(Path(out, "summary.json").read_text())


def history(out="run"):
    return [json.loads(line) for line in Path(out, "history.jsonl").read_text().splitlines()]


def in_turn(*commands, ranks):
    """Several runs in one start of MPI."""
    program = f"""
from hpcnn import config
from hpcnn.config.flags import parse
from hpcnn.parallel.world import World
from hpcnn.training import launch
for flags in {[list(map(str, flags)) for flags in commands]}:
    launch.train(parse("", "", config.TrainConfig, flags), World.start())
"""
    result = python("-m", "mpi4py", "-c", program, ranks=ranks)
    assert result.returncode == 0, result.stderr
    return result.stdout


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def corpus_from(data, seed=0, **options):
    return open_corpus(cache_files(build(DataConfig, {"data": data, **options}), seed))


def everything(dataset):
    return dataset.take(np.arange(len(dataset)))


def customers(rows=1500, seed=0):
    """A table with a column of every kind."""
    import pandas as pd

    random = np.random.default_rng(seed)
    income, shop = np.round(random.lognormal(7, 1, rows), 2), random.integers(100, size=rows)
    city = random.choice(["Zürich", "Köln", "St. Gallen, Ost"], rows)
    spent = np.log(income) - 7 + (city == "Köln") + shop % 2 + random.normal(0, 0.1, rows)
    return pd.DataFrame(
        {
            "age": np.where(random.random(rows) < 0.1, np.nan, random.integers(18, 80, rows)),
            "income": income,
            "city": city,
            "joined": pd.Timestamp("2019-01-01")
            + pd.to_timedelta(random.integers(900, size=rows), "D"),
            "shop_id": shop,
            "spent": np.round(100 * spent, 2),
            "loyal": np.where(spent > 0.8, "yes", "no"),
        }
    )


def corpus_with_ids(rows, values, used=20):
    """The label is a function of the first of two ids."""
    columns = [Category(name, [""] * (values // 2 - 1), False, True) for name in "ab"]
    ids = np.random.default_rng(0).integers(used, size=(rows, 2), dtype=np.int32)
    data = StoredRows(
        Rows(np.empty((rows, 0), np.float32), ids[:, 0] % 3, ids=ids + np.int32([0, values // 2]))
    )
    plain = corpus_of(1)
    encoding = replace(plain.encoding, features=TableFeatures([], [], columns, []))
    return replace(plain, encoding=encoding, train=data, valid=data)


NUMBERS = dict(
    zip(
        ["one", "two", "three", "four", "five", "six"],
        ["eins", "zwei", "drei", "vier", "fünf", "sechs"],
        strict=True,
    )
)


def save_text(name="text", pairs=400, seed=0):
    """Number words, and their translation word for word."""
    random = np.random.default_rng(seed)
    sentences = [random.choice(list(NUMBERS), random.integers(1, 6), False) for _ in range(pairs)]
    for side, word in (("en", str), ("de", NUMBERS.get)):
        Path(f"{name}.{side}").write_text(
            "".join(f"{' '.join(map(word, s))}.\n" for s in sentences)
        )
    return [f"{name}.en", f"{name}.de"]


def text_corpus(pairs=13, words=12):
    random, vocabulary = np.random.default_rng(0), Vocabulary(list(map(str, range(words - 2))))
    sides = (
        Side.of(
            [[*random.integers(1, words, size=n), 0] for n in random.integers(1, 7, size=pairs)]
        )
        for _ in range(2)
    )
    return Corpus(
        TextEncoding(vocabulary, vocabulary), Pairs(*sides), Pairs(Side.of([]), Side.of([]))
    )


def encoded_in_memory(x, y, **options):
    """The encoding and all the rows, as an estimator would make them."""
    from hpcnn.data.examples import Examples

    config = build(DataConfig, {"valid_fraction": 0, **options})
    with ExitStack() as cleanup:
        corpus = open_corpus(Examples(x, y).cache(config, 0, None, None, cleanup))
    return corpus.encoding, everything(corpus.train)


def saved_table(name="d.csv", quoting=0, **columns):
    import pandas as pd

    pd.DataFrame(columns).to_csv(name, index=False, quoting=quoting)
    return name


def read_as(encoding, name, **spelling):
    """The labelled rows of a file, as `evaluate` reads them."""
    from hpcnn.inference.files import open_for

    with open_for(encoding, [name], SpellingConfig(**spelling)) as source:
        return Rows.joined(list(source.chunks(encoding)))


def counting(lines, seed=0):
    """Each line counts up to six, from anywhere."""
    starts = np.random.default_rng(seed).integers(5, size=lines)
    return "".join(" ".join(list(NUMBERS)[start:]) + "\n" for start in starts)


def running_text(context):
    text = counting(30)
    tokenizer = Tokenizer(context, "".join(sorted(set(text))))
    parts = (Windows(tokenizer.encode(part), context) for part in (text[:-50], text[-50:]))
    return Corpus(tokenizer, *parts)
