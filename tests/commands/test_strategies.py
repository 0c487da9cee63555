from pathlib import Path

import pytest

from tests.support import history, python, refusal, save_blobs, train

BEST_AT_EPOCH_3 = """
import sys
from hpcnn import train
from hpcnn.training.trainer import Trainer
validate, losses = Trainer.validate, iter([3, 2, 1, 1.5, 1, 0, 0])
Trainer.validate = lambda self: validate(self) and {"loss": next(losses)}
train.main(sys.argv[1:])
"""


@pytest.mark.parametrize(
    "strategy", ["allreduce", "cannon", "gossip", "server", "hogwild", "average"]
)
def test_early_stopping_ends_every_rank(strategy):
    flags = ["--data", save_blobs(), "--strategy", strategy, "--patience", 2, "--out", "run"]
    result = python("-c", BEST_AT_EPOCH_3, *flags, ranks=3)
    assert result.returncode == 0, result.stderr
    assert [epoch["epoch"] for epoch in history()] == [1, 2, 3, 4, 5]
    assert "saved epoch 3" in result.stdout


def test_a_paused_worker_holds_no_one_up():
    program = "from tests.parallel.test_asynchronous import paused_worker; paused_worker()"
    root = {"PYTHONPATH": str(Path(__file__).parents[2])}
    result = python("-m", "mpi4py", "-c", program, ranks=4, env=root)
    assert result.returncode == 0, result.stderr


def test_gossip_reports_its_consensus_each_epoch():
    flags = ["--strategy", "gossip", "--compress", "sign", "--period", 4, "--epochs", 3]
    assert train("--data", save_blobs(), *flags, ranks=3)["valid"]["accuracy"] > 0.9
    assert all(epoch["consensus_distance"] > 0 for epoch in history())


def test_what_cannot_work_is_refused_by_name():
    two_nodes = {"MPIR_CVAR_NUM_CLIQUES": "2"}
    assert "--strategy server" in refusal("train", "--strategy", "hogwild", ranks=4, env=two_nodes)
    assert "at least 2 ranks" in refusal("train", "--strategy", "server")
    assert "gossip or average, not cannon" in refusal("train", "--period", 4)
