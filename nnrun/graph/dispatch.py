"""Tables of functions by operator."""

import typing
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from nnrun.graph.operation import Node, Operation, Operator, Wanted

Context = TypeVar("Context")
Result = TypeVar("Result")
Handler = Callable[[Context, Operation[Wanted]], Result]


class Dispatch(Generic[Context, Result]):
    """A handler serves an operator and its subclasses, and the type checker holds it to that operator's fields."""

    def __init__(self, *tables: Mapping[type, Callable[[Context, Node], Result]]) -> None:
        self.handlers = {kind: handler for table in tables for kind, handler in table.items()}

    def handles(
        self, kind: type[Wanted]
    ) -> Callable[[Handler[Context, Wanted, Result]], Handler[Context, Wanted, Result]]:
        def register(handler: Handler[Context, Wanted, Result]) -> Handler[Context, Wanted, Result]:
            self.handlers[kind] = typing.cast(Callable[[Context, Node], Result], handler)
            return handler

        return register

    def find(self, operator: Operator) -> Callable[[Context, Node], Result] | None:
        for kind in type(operator).__mro__:
            if kind in self.handlers:
                return self.handlers[kind]
        return None
