"""The runs that are stored for each released format version, and what they are asked.

Each is trained for some steps and stored. Its answers are then noted, and so is the loss that the
release reached when it went on for twice as many.
"""

from typing import NamedTuple

from hpcnn import ops

SMALL = "--hidden 6,5 --batch-size 16"


class Case(NamedTuple):
    data: str  # the flags that name it
    flags: str
    questions: str  # the file to predict
    steps: int = 20
    ranks: int = 1
    command: str = "train"


def _table(flags, **more):
    return Case("--data data/table.csv", flags, "data/new.csv", **more)


def _array(name, flags, **more):
    return Case(f"--data data/{name}.npz", flags, f"data/{name}.npz", **more)


def _text(flags, **more):
    model = "--model seq2seq --hidden 8 --embedding 4 --batch-size 64 --lr 0.03 --warmup 0"
    return Case("--data data/text.en data/text.de", f"{model} {flags}", "data/new.en", **more)


def _images(name):
    return Case(f"--data data/{name}", "--hidden 4 --batch-size 8", f"data/{name}", steps=6)


CASES = {
    "table-classes": _table(f"--target loyal --ignore spent,rate {SMALL} --seed 3"),
    "table-merged-labels": _table(f"--target allele {SMALL} --class-weight balanced"),
    "table-values": _table(f"--target spent,rate --weight age {SMALL} --activation tanh"),
    "table-counting-labels": _table(f"--target floor {SMALL} --optimizer sgd --momentum 0.5"),
    "table-first-epoch": _table(f"--target spent --ignore column0,allele {SMALL}", steps=3),
    "deepfm": _table(f"--target spent --threshold 50 --model deepfm --hash-buckets 64 {SMALL}"),
    "wide-deep": _table(f"--target city --model wide-deep --embedding 3 {SMALL}"),
    "array-classes": _array("blobs", f"{SMALL} --dropout 0.1 --schedule linear --clip 2"),
    "array-values": _array("series", f"{SMALL} --valid-fraction 0.2"),
    "array-first-epoch": _array("series", SMALL, steps=2),
    "array-resnet": _array("pixels", "--model resnet20 --hidden 4 --batch-size 16", steps=6),
    "moe": _array("blobs", f"--model moe --experts 3 --active-experts 2 {SMALL}"),
    "int8": _array("blobs", "--hidden 32,32 --batch-size 16 --precision int8"),
    "ensemble": _array("blobs", f"{SMALL} --members 2", ranks=2),
    "average": _array("blobs", f"{SMALL} --strategy average --period 3", ranks=2),
    "gossip": _array("blobs", f"{SMALL} --strategy gossip --compress topk --topk 0.2", ranks=3),
    "server": _array("blobs", f"{SMALL} --strategy server", ranks=2),
    "student": _array("blobs", f"{SMALL} --temperature 3", command="distill array-classes"),
    "fine-tuned": _array("blobs", "--init array-classes --batch-size 16"),
    "npt": Case("--data synthetic:160", f"--model npt-1 {SMALL}", "data/wide.npz", ranks=2),
    "images": _images("photos"),
    "images-16-bit": _images("scans"),
    "seq2seq-subwords": _text("--vocabulary 40", steps=60),
    "seq2seq-words": _text("--tokens words --cell gru", steps=60),
}
CASCADE = "cascade moe ensemble --data data/blobs.npz --accuracy-loss 0.05 --out cascade"
OWN_OPTIONS = {"batch_size": 16, "lr": 0.01, "out": "own-forward"}


def own_forward(tape, x, outputs):
    x = ops.dense(tape, x, "stem", 6, "relu")
    x = ops.add(tape, x, ops.activate(tape, ops.dense(tape, x, "block", 6), "tanh"))
    return ops.dense(tape, ops.dropout(tape, x, 0.1), "head", outputs)
