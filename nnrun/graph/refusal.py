"""How a check says no."""


class Refusal(Exception):
    """Why an operation cannot run. Whoever catches it says where."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Refusal(reason)
