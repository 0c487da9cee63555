import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import r2_score, roc_auc_score

import hpcnn
from tests.support import blobs, customers, refusal, save_blobs, succeed, table, train


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    customers().to_csv(folder / "train.csv", index=False)
    customers(300, seed=1).to_csv(folder / "test.csv", index=False)
    for target, other in (("loyal", "spent"), ("spent", "loyal")):
        data = [
            "--data",
            folder / "train.csv",
            "--valid",
            folder / "test.csv",
            "--cache-dir",
            folder,
        ]
        train(
            *data,
            "--target",
            target,
            "--ignore",
            other,
            "--epochs",
            20,
            out=folder / target,
            ranks=2,
        )
    return folder


def test_scores_are_good_and_agree_with_scikit_learn(runs):
    test = customers(300, seed=1)
    expected = {
        "loyal": (
            "auc",
            roc_auc_score(test.loyal, hpcnn.load(runs / "loyal").predict_proba(test)[:, 1]),
        ),
        "spent": ("r2", r2_score(test.spent, hpcnn.load(runs / "spent").predict(test))),
    }
    for target, (name, score) in expected.items():
        saved = json.loads((runs / target / "summary.json").read_text())["valid"]
        evaluated = json.loads(succeed("evaluate", runs / target, runs / "test.csv", ranks=3))
        if name == "r2":
            assert (
                evaluated.pop("max_error") > evaluated.pop("mae") > evaluated.pop("relative_error")
            )
        assert evaluated == pytest.approx({**saved, "rows": 300, "unlabelled_rows": 0}, rel=1e-5)
        assert saved[name] == pytest.approx(score, abs=1e-4) and score > 0.9
    curves = ElementTree.parse(runs / "spent/curves.svg").findall(".//{*}g[@id]")
    lines = [
        g.find("{*}path") for g in curves if g.get("id").startswith(("training-", "validation-"))
    ]
    epochs = len((runs / "spent/history.jsonl").read_text().splitlines())
    assert [line.get("d").count("L") + 1 for line in lines] == [epochs] * 3


def test_a_run_is_not_resumed_on_another_target(runs):
    flags = ["--data", runs / "train.csv", "--target", "city", "--out", runs / "loyal"]
    assert "this run has --target loyal, not city" in refusal("train", *flags)


def test_a_row_alone_gets_its_answer_in_the_whole_file(runs):
    test = customers(300, seed=1)
    whole = table(
        succeed("predict", runs / "loyal", runs / "test.csv", "--keep", "income", ranks=3)
    )
    assert [float(row.pop("income")) for row in whole] == test.income.tolist()
    two = test.iloc[[7, 8], :5].iloc[:, ::-1].copy()
    two.loc[8, ["city", "shop_id"]] = "Atlantis", 12345
    two.to_csv("two.csv", index=False)
    known, unseen = table(succeed("predict", runs / "loyal", "two.csv", ranks=3))
    assert known == whole[7] and 0 <= float(unseen["p_yes"]) <= 1
    two.drop(columns="age").to_csv("less.csv", index=False)
    assert "has no column 'age'" in refusal("predict", runs / "loyal", "less.csv", ranks=2)


def test_onnx_runtime_gives_the_same_answers(runs):
    test = customers(300, seed=1)
    test.loc[:5, ["city", "shop_id", "income"]] = "Atlantis", 12345, 1e9
    feed = {
        "age": test.age.to_numpy(float),
        "income": test.income.to_numpy(float),
        "joined": (test.joined - pd.Timestamp(0)).dt.total_seconds().to_numpy(),
        "city": test.city.str.strip().str.lower().to_numpy(object),
        "shop_id": test.shop_id.astype(str).to_numpy(object),
    }

    def run(target):
        succeed("export", runs / target, "m.onnx")
        return onnxruntime.InferenceSession("m.onnx").run(None, feed), hpcnn.load(runs / target)

    (labels, shares), model = run("loyal")
    assert labels.tolist() == model.predict(test).tolist()
    assert_allclose(shares, model.predict_proba(test), atol=1e-5)
    (values,), model = run("spent")
    assert_allclose(values[:, 0], model.predict(test), atol=1e-5 * test.spent.std())


@pytest.mark.parametrize("activation", ["leaky-relu", "tanh"])
def test_onnx_for_arrays_and_options_from_a_file(activation):
    Path("run.toml").write_text(
        f'data = "{save_blobs()}"\nhidden = [9, 4]\nbatch-size = 50\nsteps = 99\n'
    )
    summary = train("--config", "run.toml", "--steps", 7, "--activation", activation)
    assert (summary["steps"], summary["model"]["hidden"], summary["optimizer"]["batch_size"]) == (
        7,
        [9, 4],
        50,
    )
    succeed("export", "run", "m.onnx")
    x = blobs(20)[0]
    shares = onnxruntime.InferenceSession("m.onnx").run(["probabilities"], {"x": x})[0]
    assert_allclose(shares, hpcnn.load("run").predict_proba(x), atol=1e-5)
    Path("run.toml").write_text("epoch = 3")
    assert "did you mean 'epochs'" in refusal("train", "--config", "run.toml")


def test_a_table_of_150_rows_trains_well():
    x, y = blobs(150, width=4)
    pd.DataFrame(x, columns=list("abcd")).assign(kind=y).to_parquet("d.parquet")
    train("--data", "d.parquet", "--target", "kind", ranks=3)
    x, y = blobs(900, width=4, seed=1)
    centres = np.array([x[y == kind].mean(axis=0) for kind in range(3)])
    best = (np.square(x[:, None] - centres).sum(axis=2).argmin(axis=1) == y).mean()
    assert (
        hpcnn.load("run").predict(pd.DataFrame(x, columns=list("abcd"))) == y
    ).mean() > best - 0.04


def test_users_text_stays_text():
    name, labels = "=a\"; DROP TABLE 'x'", ["=cmd()", 'say "hi"; -', "-1"]
    frame = pd.DataFrame({name: ["@x", "+y", "z"] * 30, "y'\";": labels * 30})
    frame.to_csv("d.csv", index=False)
    train("--data", "d.csv", "--target", "y'\";")
    rows = table(succeed("predict", "run", "d.csv", "--keep", name))[:3]
    assert [row["prediction"] for row in rows] == ["'=cmd()", *labels[1:]]
    assert [row[f"'{name}"] for row in rows] == ["'@x", "'+y", "z"]
    succeed("predict", "run", "d.csv", "--out", "p.parquet")
    assert pd.read_parquet("p.parquet").prediction.tolist() == labels * 30
