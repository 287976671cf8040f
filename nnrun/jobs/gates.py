"""Limits that a CI job sets on a result."""

from collections.abc import Callable
from typing import NamedTuple


class Check(NamedTuple):
    name: str
    passed: bool
    message: str


def at_least(name: str, value: float, limit: float, shown: Callable[[float], str]) -> Check:
    return _check(name, value >= limit, f"{shown(value)}, and the least allowed is {shown(limit)}")


def at_most(name: str, value: float, limit: float, shown: Callable[[float], str]) -> Check:
    return _check(name, value <= limit, f"{shown(value)}, and the most allowed is {shown(limit)}")


def _check(name: str, passed: bool, figures: str) -> Check:
    return Check(name, passed, f"{'Passed' if passed else 'Failed'}: the {name} is {figures}.")
