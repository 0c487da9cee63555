import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support import running_text, train_to_the_end, trainer_for

OPTIONS = {"model": "gpt", "hidden": 8, "layers": 2, "heads": 2, "batch_size": 35, "steps": 8}


@pytest.mark.mpi
@pytest.mark.parametrize(
    "strategy, division", [("allreduce", "one node"), ("cannon", "one node"), ("cannon", "pairs")]
)
def test_ranks_give_one_ranks_losses_even_with_few_sequences(divided, alone, strategy, division):
    found = []
    for ranks in divided(division), alone:
        options = OPTIONS | {"dropout": 0.1, "warmup": 0, "lr": 0.03, "optimizer": "adamw"}
        trainer = trainer_for(ranks, running_text(context=7), strategy=strategy, **options)
        found.append([*train_to_the_end(trainer), trainer.validate()["loss"]])
    assert found[1][-1] < np.log(len(running_text(7).encoding))
    assert_allclose(*found, rtol=1e-4)
