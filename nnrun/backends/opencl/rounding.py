"""Whole numbers of work-items, tiles and rounds."""


def floor_power(number: int) -> int:
    return 1 << (max(number, 1).bit_length() - 1)


def ceiling_power(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def ceiling(count: int, divisor: int) -> int:
    return (count + divisor - 1) // divisor
