import pytest

from hpcnn.parallel.cores import fair_share


@pytest.mark.parametrize(
    "everyones, shares",
    [
        ([{0, 1}], [2]),
        ([{0, 1}] * 2, [1, 1]),
        ([{0, 1}] * 5, [1] * 5),
        ([set(range(6))] * 3, [2] * 3),
        ([{0, 1, 2, 3}, {4, 5}, {4, 5}], [4, 1, 1]),
    ],
)
def test_cores_are_divided_among_the_ranks_bound_to_them(everyones, shares):
    assert [fair_share(mine, everyones) for mine in everyones] == shares
