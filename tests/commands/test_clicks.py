from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hpcnn
from hpcnn.config import ExportConfig
from hpcnn.errors import UserError
from hpcnn.interop.onnx_model import export
from tests.support import corpus_from, everything, succeed, table, train


def ratings(rows=3000):
    """A user likes a film if both are odd or both even, which no sum of weights can learn."""
    random = np.random.default_rng(0)
    user, film = random.integers(100, size=rows), random.integers(6, size=rows)
    age = np.where(random.random(rows) < 0.1, np.nan, random.integers(9, 80, rows))
    stars = 2.5 + 2 * (user % 2 == film % 2) - 0.5 * random.integers(2, size=rows)
    return pd.DataFrame({"user_id": user, "film_id": film, "age": age, "stars": stars})


@pytest.mark.parametrize("model, buckets", [("deepfm", 1000), ("wide-deep", 90)])
@pytest.mark.parametrize("task", ["threshold", "classes", "number"])
def test_python_and_onnx_agree(model, buckets, task):
    frame = ratings()
    stars = frame.pop("stars")
    options = {
        "model": model,
        "hidden": [32],
        "dropout": 0,
        "lr": 0.02,
        "epochs": 8,
        "hash_buckets": buckets,
    }
    kind = hpcnn.Regressor if task == "number" else hpcnn.Classifier
    fitted = kind(**options, threshold=4 if task == "threshold" else None).fit(frame, stars)
    least = {"threshold": ("auc", 0.85), "classes": ("accuracy", 0.33), "number": ("r2", 0.4)}[task]
    assert fitted.summary_["valid"][least[0]] > least[1]
    assert bool(fitted.model_.encoding.features.categories[0].buckets) == (buckets < 100)
    fitted.save("model")
    export(ExportConfig("model", "model.onnx"))
    frame.loc[0, "user_id"] = 777
    feed = {name: frame[name].astype(str).to_numpy(object) for name in ("user_id", "film_id")}
    theirs = onnxruntime.InferenceSession("model.onnx").run(
        None, {**feed, "age": frame.age.to_numpy()}
    )[-1]
    ours = fitted.predict(frame)[:, None] if task == "number" else fitted.predict_proba(frame)
    assert_allclose(theirs, ours, atol=2e-5)


def test_a_yes_or_no_label_from_a_rating():
    frame = ratings()
    frame.to_csv("ratings.csv", index=False)
    train(
        "--data",
        "ratings.csv",
        "--target",
        "stars",
        "--threshold",
        4,
        "--model",
        "deepfm",
        "--hidden",
        8,
        "--lr",
        0.02,
        "--epochs",
        8,
        "--strategy",
        "allreduce",
        ranks=2,
    )
    answers = [row["prediction"] == "1" for row in table(succeed("predict", "run", "ratings.csv"))]
    assert np.mean(answers == (frame.stars >= 4)) > 0.99


def test_criteos_raw_format():
    codes = ["12345678"] * 18 + ["68123e64", "a73ee510"]
    rows = (
        f"{n % 2}\t{n % 7 - 1 if n % 5 else ''}\t{codes[n % 20]}\t{'05db9164' * (n % 3 > 0)}\n"
        for n in range(200)
    )
    Path("day_0").write_text("".join(rows))
    corpus = corpus_from("day_0", target="0", embed="all", valid_fraction=0)
    features = corpus.encoding.features
    assert [category.values for category in features.categories] == [
        sorted(set(codes)),
        ["", "05db9164"],
    ]
    ids = everything(corpus.train).ids - np.cumsum([0, *features.vocabularies[:-1]])
    assert len(ids) == 200 and (ids[::5, 2] == 0).all() and (ids[1::5, 2] > 0).all()


def test_what_does_not_apply_is_named():
    x, y = np.ones((20, 3)), np.arange(20) % 2
    with pytest.raises(UserError, match="need a table"):
        hpcnn.Classifier(model="deepfm").fit(x, y)
    with pytest.raises(UserError, match="--augment does not apply to --model mlp"):
        hpcnn.Classifier(augment="crop").fit(x, y)
