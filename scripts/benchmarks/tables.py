"""Whole commands on a CSV file, beside pandas with a scikit-learn pipeline.

Trains both as plain stacks with their defaults, and then predicts a million rows with
networks of the same shape.
"""

import argparse
import json
import pickle
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import pandas as pd
from common import output_of


def read(path: str, target: str) -> tuple[pd.DataFrame, pd.Series]:
    frame = pd.read_csv(path, skipinitialspace=True, na_values="?")
    return frame.drop(columns=target), frame[target]


def pipeline(x: pd.DataFrame, y: pd.Series, **settings: Any) -> Any:
    from sklearn import compose, impute, neural_network, preprocessing
    from sklearn.pipeline import make_pipeline

    numbers = x.select_dtypes("number").columns
    encoder = compose.make_column_transformer(
        (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), numbers),
        remainder=preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    if y.nunique() <= 20:
        return make_pipeline(encoder, neural_network.MLPClassifier(random_state=0, **settings))
    network = neural_network.MLPRegressor(random_state=0, **settings)
    return make_pipeline(
        encoder,
        compose.TransformedTargetRegressor(network, transformer=preprocessing.StandardScaler()),
    )


def peer_train(data: str, valid: str, target: str) -> None:
    from sklearn.metrics import get_scorer

    x, y = read(data, target)
    score = get_scorer("roc_auc" if y.nunique() == 2 else "accuracy" if y.nunique() <= 20 else "r2")
    print(f"{score(pipeline(x, y).fit(x, y), *read(valid, target)):.4f}")


def peer_predict(model: str, data: str, target: str, out: str) -> None:
    fitted, x = pickle.loads(Path(model).read_bytes()), read(data, target)[0]
    if hasattr(fitted, "predict_proba"):
        answers = pd.DataFrame(fitted.predict_proba(x))
        answers.insert(0, "prediction", fitted.classes_[answers.to_numpy().argmax(axis=1)])
    else:
        answers = pd.DataFrame({"prediction": fitted.predict(x)})
    answers.to_csv(out, index=False)


def timed(*arguments: object) -> tuple[float, str]:
    start = time.perf_counter()
    output = output_of(sys.executable, *arguments)
    return time.perf_counter() - start, output.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "valid", "target"):
        parser.add_argument(name)
    data, valid, target = vars(parser.parse_args()).values()
    with tempfile.TemporaryDirectory() as name:
        run, big, model, out = (Path(name, part) for part in ("run", "big.csv", "peer", "out.csv"))
        flags = ["--data", data, "--valid", valid, "--target", target, "--cache-dir", name]
        ours, _ = timed("-m", "hpcnn.train", "--model", "mlp", *flags, "--out", run)
        theirs, score = timed(__file__, "peer_train", data, valid, target)
        summary = json.loads((run / "summary.json").read_text())
        print(f"scores: hpcnn {summary['valid']}; peer {score}")
        print(f"train: hpcnn {ours:.1f} s; peer {theirs:.1f} s: {theirs / ours:.1f} x")

        x, y = read(data, target)
        x.assign(**{target: y}).sample(1_000_000, replace=True, random_state=0).to_csv(
            big, index=False
        )
        same_shape = pipeline(x, y, hidden_layer_sizes=summary["model"]["hidden"], max_iter=1)
        model.write_bytes(pickle.dumps(same_shape.fit(x, y)))
        ours, _ = timed("-m", "hpcnn.predict", run, big, "--out", out)
        theirs, _ = timed(__file__, "peer_predict", model, big, target, out)
        print(f"predict: hpcnn {ours:.1f} s; peer {theirs:.1f} s: {theirs / ours:.1f} x")


if __name__ == "__main__":
    peers = {"peer_train": peer_train, "peer_predict": peer_predict}
    peers[sys.argv[1]](*sys.argv[2:]) if set(sys.argv[1:2]) & peers.keys() else main()
