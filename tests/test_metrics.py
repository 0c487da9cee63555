import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcnn.data.target import Values
from hpcnn.inference.metrics import Tally, area_under_curve
from hpcnn.models.losses import Loss
from tests.support import normal


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=1))
def test_auc_is_the_share_of_pairs_in_order(rows):
    pairs = [(a > b) + (a == b) / 2 for a, hit in rows if hit for b, other in rows if not other]
    found = area_under_curve(*map(np.array, zip(*rows, strict=True)))
    assert found == (pytest.approx(np.mean(pairs)) if pairs else None)


def test_regression_scores_are_in_the_labels_units_however_rows_are_split():
    target, y = Values(["a", "b"], [5, -1], [10, 3]), normal(50, 2)
    outputs, tallies = y + normal(50, 2, seed=1) / 3, [Tally() for _ in range(3)]
    for tally, part in zip(tallies, (slice(7), slice(7, 7), slice(7, 50)), strict=True):
        tally.observe(outputs[part], y[part], target, Loss(None))
    scores, errors = Tally.merged(tallies).scores(target), target.decode(outputs) - target.decode(y)
    assert scores["rmse"] == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert scores["r2"] == pytest.approx(np.mean(1 - (errors**2).mean(0) / target.decode(y).var(0)))
