"""The picture of a run's losses and validation score."""

import io
import logging
from typing import Any

NAME = "curves.png"


def draw(history: list[dict[str, Any]], best_epoch: int) -> bytes:
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it chats about its font cache
    from matplotlib.figure import Figure

    epochs, scores = [record["epoch"] for record in history], history[0]["valid"]
    score = next(
        (name for name in ("auc", "accuracy", "bleu", "r2", "rmse") if name in scores), None
    )
    figure = Figure(figsize=(9 if score else 5, 3.6))
    figure.subplots_adjust(
        left=0.08 if score else 0.15, right=0.98, bottom=0.14, top=0.96, wspace=0.25
    )
    panels = figure.subplots(1, 2 if score else 1, squeeze=False)[0]
    panels[0].plot(epochs, [record["train_loss"] for record in history], ".-", label="training")
    for panel, name in zip(panels, ("loss", score), strict=False):
        if score:
            panel.plot(
                epochs, [record["valid"][name] for record in history], "C1.-", label="validation"
            )
        panel.axvline(best_epoch, color="0.6", linestyle=":", label="saved")
        panel.set(xlabel="epoch", ylabel=name)
        panel.locator_params("x", integer=True)
    panels[0].legend()
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=90)
    return picture.getvalue()
