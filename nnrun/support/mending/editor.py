"""Changes a document pass by pass, and keeps a list of what changed."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from nnrun.errors import UnsupportedError
from nnrun.formats.tflite.document import Document, Operation, Subgraph, Tensor
from nnrun.formats.tflite.document.parts import with_called
from nnrun.graph import Location, Refusal
from nnrun.support.mending.draft import Draft, with_own_graphs
from nnrun.support.mending.facts import NEW, Facts

Outputs = Sequence[Tensor] | None
# It drafts what replaces an operation and returns the new outputs, or it returns None.
Change = Callable[[Draft, Operation], Outputs]
_MOST_NAMES_SHOWN = 4


def is_original(operation: Operation) -> bool:
    return operation.version != NEW


def always(_: Operation) -> bool:
    return True


def never(_: Operation) -> bool:
    return False


class Editor:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.notes: list[str] = []
        self.is_changed = False
        self._replacements: Counter[tuple[str, str]] = Counter()
        self._facts: Facts | None = None
        for index, graph in enumerate(document.graphs()):
            for position, operation in enumerate(graph.operations):
                operation.origin = str(Location(index, position, operation.name))
        self._list_entries_only()
        self._drop_unread_data()

    @property
    def facts(self) -> Facts:
        if self._facts is None:
            self._facts = Facts(self.document)
        return self._facts

    def changed(self, note: str = "") -> None:
        """A pass that edits the document other than by `rewrite` must call this, or the facts go stale."""
        self.is_changed = True
        self._facts = None
        if note:
            self.notes.append(note)

    def changes(self) -> list[str]:
        counted = (f"{count} {name}: {how}" for (name, how), count in self._replacements.items())
        return [*self.notes, *counted]

    def operations(self) -> Iterable[Operation]:
        return (operation for graph in self.document.graphs() for operation in graph.operations)

    def _list_entries_only(self) -> None:
        """The others are then dropped when nothing calls them."""
        entries = {entry.graph for entry in self.document.signatures.values()}
        first, *others = self.document.listed
        self.document.listed = [first, *(graph for graph in others if graph in entries)]

    def _drop_unread_data(self) -> None:
        """A tensor that is given or computed may have stored bytes too. A pass must not take it for a constant."""
        for graph in self.document.graphs():
            for x in (*graph.inputs, *(x for operation in graph.operations for x in operation.outputs)):
                x.data = None

    def unshare(self) -> None:
        """Gives each caller its own subgraphs, so that each tensor has one shape."""
        seen = set(self.document.listed)
        for graph in with_called(self.document.listed):
            for operation in graph.operations:
                called = operation.graphs
                if operation.operator != "CALL_ONCE" and len(set(called) - seen) < len(called):
                    operation.options = with_own_graphs(operation)
                    self._facts = None
                seen.update(operation.graphs)

    def rewrite(self, change: Change, how: str = "", is_news: Callable[[Operation], object] = is_original) -> bool:
        """Whether anything changed. `how` says what replaces a layer, by default with the new layers' names."""
        facts = self.facts
        rewritten = {graph: self._rewritten(facts, graph, change, how, is_news) for graph in facts.graphs}
        changed = {graph: new for graph, new in rewritten.items() if new[0] != graph.operations}
        for graph, (operations, replaced) in changed.items():
            graph.operations = operations
            self.substitute(graph, replaced)
            self.changed()
        return bool(changed)

    def _rewritten(
        self, facts: Facts, graph: Subgraph, change: Change, how: str, is_news: Callable[[Operation], object]
    ) -> tuple[list[Operation], dict[Tensor, Tensor]]:
        operations = []
        replaced: dict[Tensor, Tensor] = {}
        for operation in graph.operations:
            draft = Draft(facts)
            try:
                results = change(draft, operation)
            except Refusal as refusal:
                raise UnsupportedError(f"Cannot mend {operation.origin}: {refusal}.") from None
            if results is None:
                operations.append(operation)
                continue
            replaced |= _adopt(draft.operations, zip(operation.outputs, results, strict=True))
            for made in draft.operations:
                made.origin = made.origin or operation.origin
            operations += draft.operations
            if is_news(operation):
                self._replacements[operation.name, how or _described(draft.operations)] += 1
        return operations, replaced

    def ends_of(self, graph: Subgraph) -> set[Tensor]:
        """The outputs that users see."""
        named = (
            x for entry in self.document.signatures.values() if entry.graph is graph for x in entry.outputs.values()
        )
        return {*named, *graph.outputs} if graph in self.document.listed else set()

    def substitute(self, graph: Subgraph, replaced: Mapping[Tensor, Tensor]) -> None:
        """An output that users see stays. It takes its replacement's place, or else is a copy of that."""

        def final(x: Tensor) -> Tensor:
            while x in replaced:
                x = replaced[x]
            return x

        ends = self.ends_of(graph)
        for operation in graph.operations:
            operation.inputs = list(map(final, operation.inputs))
        graph.outputs = [x if x in ends else final(x) for x in graph.outputs]
        written = {x for operation in graph.operations for x in operation.outputs}
        lacking = [(end, final(end)) for end in replaced if end in ends and end not in written]
        free = [(end, x) for end, x in lacking if x not in ends and not x.is_variable]
        copies = dict(lacking) | _adopt(graph.operations, free)
        written = {x for operation in graph.operations for x in operation.outputs}
        for end, x in copies.items():
            if end not in written:
                shape = Tensor(dtype="int32")
                origin = f"the output {end.name!r}"
                graph.operations += [
                    Operation("SHAPE", [x], [shape], options={"out_type": "int32"}, version=NEW, origin=origin),
                    Operation("RESHAPE", [x, shape], [end], version=NEW, origin=origin),
                ]

    def prune(self) -> None:
        """Drops what no output needs."""
        for graph in self.document.graphs():
            ends = self.ends_of(graph)
            needed = needed_for([*graph.outputs, *ends], graph.operations)
            # A signature may give a tensor that no layer makes, and that soon none reads.
            stored = [x for x in graph.listed if x in ends and (x.data is not None or x.is_variable)]
            if stored != graph.listed or needed != graph.operations:
                graph.listed = stored
                graph.operations = needed
                self._facts = None


def has_effects(operation: Operation) -> bool:
    is_stateful = any(x and x.is_variable for x in (*operation.inputs, *operation.outputs))
    is_opaque = operation.operator.startswith(("CUSTOM", "RANDOM", "MULTINOMIAL"))
    inner = (step for graph in operation.graphs for step in graph.operations)
    return is_stateful or is_opaque or not operation.outputs or any(map(has_effects, inner))


def needed_for(results: Iterable[Tensor], operations: Sequence[Operation]) -> list[Operation]:
    needed = set(results)
    kept = []
    for operation in reversed(operations):
        if not needed.isdisjoint(operation.outputs) or has_effects(operation):
            needed.update(operation.inputs)
            kept.append(operation)
    return kept[::-1]


def _adopt(operations: Sequence[Operation], pairs: Iterable[tuple[Tensor, Tensor]]) -> dict[Tensor, Tensor]:
    """Lets the operations write the old tensors, which keeps their names. Returns the pairs for which that fails."""
    made = {x for operation in operations for x in operation.outputs}
    adopted: dict[Tensor, Tensor] = {}
    others = {}
    for old, new in pairs:
        if new in made and new not in adopted and new.dtype == old.dtype:
            adopted[new] = old
        elif new is not old:
            others[old] = adopted.get(new, new)
    for operation in operations:
        operation.inputs = [adopted.get(x, x) for x in operation.inputs]
        operation.outputs = [adopted.get(x, x) for x in operation.outputs]
    return others


def _described(operations: Sequence[Operation]) -> str:
    names = list(dict.fromkeys(operation.name for operation in reversed(operations)))[::-1]
    if len(names) > _MOST_NAMES_SHOWN:
        return f"now {len(operations)} other layers"
    return f"now {', '.join(names)}" if names else "no longer needed"
