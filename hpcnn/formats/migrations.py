"""A run's record from a checkpoint of an earlier format version, as it is kept now."""

import json
import zlib
from pathlib import Path
from typing import Any

from hpcnn.formats import model_file
from hpcnn.formats.tensor_file import text_of

ENCODING_FIELDS_OF_VERSION_1 = {
    *("kind", "features", "target", "shape", "mean", "scale", "names", "labels", "threshold"),
    *("layout", "numbers", "categories", "unused", "name", "median", "origin", "spread", "knots"),
    *("has_gaps", "is_time", "periods", "day_order", "edges", "had_commas", "values"),
    *("exact_case", "embedded", "buckets", "source", "translations", "words", "splitter"),
}


def encoding_checksum(encoding: str) -> int:
    """All that version 1 kept of an encoding, until it had saved a model."""
    rounded = json.loads(
        encoding,
        parse_float=lambda x: f"{round(float(x), 9) + 0.0:.6g}",
        object_hook=lambda part: {k: part[k] for k in part if k in ENCODING_FIELDS_OF_VERSION_1},
    )
    return zlib.crc32(json.dumps(rounded).encode())


def from_version_1(run: dict[str, Any], step: int, checkpoint: Path) -> dict[str, Any]:
    train_rows, valid_rows, fitted, labels = run["data"]
    options, encoding = {"loss": None, **run["options"]}, None
    data: dict[str, Any] = {"rows": [train_rows, valid_rows], "labels": labels}
    # A run that ended within its first epoch saved its model after its last checkpoint.
    model = (checkpoint if run["best_epoch"] else checkpoint.parent) / model_file.NAME
    if run["best_epoch"] or (step and model.exists()):
        with model_file.FORMAT.open(model) as file:
            encoding = text_of(file).decode()
    elif step:  # it must be fitted again, as it was then
        options |= {"target_scale": "linear", "scaling": "standard", "missing": [""]}
        data["encoding"] = fitted
    else:  # nothing has been learned from the data as it was read then
        data = {}
    if checkpoint.parent.name == "member-1":
        options["members"] = len(list(checkpoint.parents[1].glob("member-*")))
    return run | {"options": options, "given": [], "encoding": encoding, "data": data}
