from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

import hpcnn
from hpcnn.config import EvaluateConfig
from hpcnn.errors import UserError
from hpcnn.inference import inspection
from hpcnn.tasks.files import evaluate_files
from tests.support import normal

HOSTILE = "<script>alert(1)</script>$^$&amp;"


def known_table(rows=2000):
    """Shuffling a term of the sum adds twice its variance to the squared error."""
    import pandas as pd

    random = np.random.default_rng(0)
    a, b, idle = random.standard_normal((3, rows))
    city, shop = random.integers(2, size=rows), random.integers(100, size=rows)
    frame = pd.DataFrame({"a": a, HOSTILE: b, "idle": idle, "city": np.array(["x", "y"])[city]})
    return frame.assign(shop_id=shop, y=2 * a + b + 3 * city + shop % 2)


def saved(kind, frame, **options):
    frame.to_csv("d.csv", index=False)
    options |= {"comm": "COMM_SELF", "model": "mlp", "hidden": 32, "epochs": 10, "lr": 0.01}
    kind(**options).fit(frame.drop(columns="y"), frame.y).save("model")


class Page(HTMLParser):
    def __init__(self, name):
        super().__init__()
        self.tags, self.rows = set(), []
        self.feed(Path(name).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        assert all(value[0] == "#" for name, value in attributes if name.endswith(("href", "src")))
        self.rows += [[]] * (tag == "tr")

    def handle_data(self, text):
        if self.lasttag in ("td", "th") and text.strip():
            self.rows[-1].append(text)

    def row(self, name):
        return next(row[1:] for row in self.rows if row[0] == name)


@pytest.mark.mpi
@pytest.mark.three_ranks
def test_importance_is_the_known_rise_on_any_ranks(world, alone, monkeypatch):
    monkeypatch.chdir(world.broadcast(Path.cwd()))
    frame = known_table()
    world.on_root(lambda: saved(hpcnn.Regressor, frame))
    config = EvaluateConfig("model", "d.csv", importance=True)
    found = evaluate_files(config, world)["importance"]
    variances = {"a": 4, "city": 2.25, HOSTILE: 1, "shop_id": 0.25, "idle": 0}
    assert list(found) == list(variances)
    wanted = {name: 2 * variance / frame.y.var() for name, variance in variances.items()}
    assert found == pytest.approx(wanted, rel=0.12, abs=0.003)
    assert found == evaluate_files(config, alone)["importance"]


def test_the_report_of_classes_has_true_counts_and_keeps_names_as_text(alone):
    frame = known_table()
    frame["y"] = np.where(frame.y + 2 * normal(2000) > 3, HOSTILE + "!", "no")
    saved(hpcnn.Classifier, frame)
    scores = evaluate_files(EvaluateConfig("model", "d.csv", report="r.html"), alone)
    page = Page("r.html")
    assert "script" not in page.tags and "svg" in page.tags and "importance" not in scores
    counts = frame.groupby(["y", hpcnn.load("model").predict(frame)]).size().unstack()
    for label in counts.index:
        assert page.row(label) == [f"{n:,}" for n in counts.loc[label]]
    shares = frame.y.value_counts(normalize=True)
    assert page.row("accuracy") == [f"{scores['accuracy']:.5g}", f"{shares.max():.5g}"]
    entropy = -(shares * np.log(shares)).sum()
    assert float(page.row("loss (lower is better)")[1]) == pytest.approx(entropy, abs=1e-4)
    assert float(page.row(HOSTILE)[0]) > 0.01


def test_the_report_of_numbers_takes_an_even_sample_and_spares_its_inputs(alone, monkeypatch):
    monkeypatch.setattr(inspection, "MOST_ROWS", 500)
    saved(hpcnn.Regressor, frame := known_table())
    evaluate_files(EvaluateConfig("model", "d.csv", report="r.html"), alone)
    constant = float(Page("r.html").row("root mean squared error")[1])
    assert constant == pytest.approx(frame.y[::4].std(ddof=0), rel=1e-4)
    assert "from 500 of them" in Path("r.html").read_text()
    for report, words in ("d.csv", "overwrite the input"), ("nowhere/r.html", "no folder nowhere"):
        with pytest.raises(UserError, match=words):
            evaluate_files(EvaluateConfig("model", "d.csv", report=report), alone)
