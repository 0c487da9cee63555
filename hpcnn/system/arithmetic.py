"""Whole-number arithmetic: rounding up, and cutting a range into nearly equal parts."""


def ceil_div(total: int, part: int) -> int:
    """How many parts it takes to cover the total."""
    return -(-total // part)


def block_range(size: int, parts: int, part: int) -> range:
    """One of `parts` consecutive ranges of nearly equal length that cover range(size)."""
    return range(size * part // parts, size * (part + 1) // parts)


def as_slice(block: range) -> slice:
    return slice(block.start, block.stop)
