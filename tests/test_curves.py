from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcnn.training import curves


def drawn(losses, best_epoch=1):
    history = [{"train_loss": loss, "valid": {"loss": loss, "r2": 1 - loss}} for loss in losses]
    return ElementTree.fromstring(curves.draw(history, best_epoch))


def points_of(picture, name):
    line = picture.find(f".//{{*}}g[@id='{name}']/{{*}}path").get("d")
    return [tuple(map(float, point.split())) for point in line[1:].split("L")]


@given(st.lists(st.floats(-(2.0**100), 2.0**100, width=32), min_size=1, max_size=9))
def test_any_losses_lie_within_the_frame(losses):
    for name in "training-loss", "validation-r2":
        for x, y in points_of(drawn(losses), name):
            assert curves.LEFT <= x <= curves.RIGHT and curves.TOP <= y <= curves.BOTTOM


@pytest.mark.parametrize("losses", [[1, 0.1, 0.01, 0.001], [0.8, 0.6, 0.4, 0.2]])
def test_a_loss_is_level_with_its_label(losses):
    picture = drawn(losses)
    first_panel = picture.find("{*}g")
    labels = {t.text: float(t.get("y")) for t in first_panel if t.get("x") == str(curves.LEFT - 6)}
    heights = [y for _, y in points_of(picture, "training-loss")]
    assert heights == pytest.approx([labels[str(loss)] - 4 for loss in losses], abs=0.11)
