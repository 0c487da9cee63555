import pytest

from hpcnn.config import OptimizerConfig
from hpcnn.optim.schedules import learning_rate


def test_warm_up_ends_at_its_step():
    config = OptimizerConfig(lr=2, warmup=100)
    rates = [learning_rate(config, step, 300) for step in (0, 49, 98, 99, 100, 299)]
    assert rates == pytest.approx([0.02, 1, 1.98, 2, 2, 2])


@pytest.mark.parametrize(
    "schedule, rates",
    [("cosine", [1, 0.5, 0.146447]), ("linear", [1, 0.5, 0.25]), ("step", [1, 0.1, 0.01])],
)
def test_schedules(schedule, rates):
    config = OptimizerConfig(lr=1, schedule=schedule)
    assert [learning_rate(config, s, 100) for s in (0, 50, 75)] == pytest.approx(rates, abs=1e-6)
