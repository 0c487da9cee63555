"""Whole numbers."""


def ceil_div(total: int, part: int) -> int:
    """How many parts it takes to cover the total."""
    return -(-total // part)
