"""The damaged model that a seed stands for."""

import contextlib
import dataclasses
import json
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from nnrun.formats.nnapi.document import TYPES
from nnrun.formats.nnapi.operators import OPERATORS
from tools.fuzz import metadata, mutations, seeds
from tools.fuzz.mutations import GENERAL, Mutation, mutated
from tools.fuzz.values import change_within, damaged

_BYTES_SHARE = 0.1  # Of the mutants, that have damaged bytes in place of another structure.
_JSON_STRANGERS: Sequence[Any] = None, [], {}, 1, [[1]], "no_value", "input", "MODEL"


class Mutant(NamedTuple):
    content: bytes
    weights: bytes = b""  # What the file beside it holds.


Maker = Callable[[random.Random], Mutant]


def _changing(group: Callable[[], list[bytes]], changes: Sequence[Mutation]) -> Maker:
    def make(rng: random.Random) -> Mutant:
        content = rng.choice(group())
        return Mutant(damaged(content, rng) if rng.random() < _BYTES_SHARE else mutated(content, changes, rng))

    return make


def _open_axes(rng: random.Random) -> Mutant:
    group = rng.choice((seeds.operators, seeds.operators, seeds.families, seeds.networks, seeds.encoded_weights))
    content = mutations.with_open_axes(rng.choice(group()), rng)
    return Mutant(mutated(content, GENERAL, rng) if rng.random() < 0.5 else content)


def _external_weights(rng: random.Random) -> Mutant:
    group = rng.choice((seeds.networks, seeds.encoded_weights, seeds.strings_and_tables))
    content, weights = mutations.with_external_weights(rng.choice(group()))
    if rng.random() < 0.2:
        return Mutant(content, damaged(weights, rng))
    return Mutant(mutated(content, mutations.OF_EXTERNAL_WEIGHTS, rng), weights)


def _metadata(rng: random.Random) -> Mutant:
    def with_other_model(described: metadata.Described, rng: random.Random) -> bytes:
        return dataclasses.replace(described, model=mutated(described.model, GENERAL, rng)).to_bytes()

    def with_damage(described: metadata.Described, rng: random.Random) -> bytes:
        return damaged(described.to_bytes(), rng)

    changes = *[metadata.with_other_table, metadata.with_other_file] * 2, metadata.with_damaged_archive
    described = rng.choice(metadata.described_models())
    while True:
        with contextlib.suppress(*mutations.INAPPLICABLE):
            return Mutant(rng.choice((*changes, with_other_model, with_damage))(described, rng))


def _nnapi(rng: random.Random) -> Mutant:
    content = rng.choice(seeds.nnapi_models())
    if rng.random() < _BYTES_SHARE:
        return Mutant(damaged(content, rng))
    document = json.loads(content)
    operand = rng.choice(document["operands"])
    kind = rng.random()
    if kind < 0.1:
        rng.choice(document["operations"])["type"] = rng.choice(list(OPERATORS))
    elif kind < 0.2:
        replacement = rng.choice(list(TYPES))
        for alike in [x for x in document["operands"] if x["type"] == operand["type"]]:
            alike.update(type=replacement, scale=0.5 * ("QUANT" in replacement))
    elif kind < 0.7 and (numbers := operand.get("value") or operand.get("dimensions")):
        change_within(numbers, rng)
    else:
        change_within(document, rng, _JSON_STRANGERS)
    return Mutant(json.dumps(document).encode())


# Each with its share of the mutants, in percent.
SUBJECTS: dict[str, tuple[Maker, int]] = {
    "built-in operators": (_changing(seeds.operators, GENERAL), 20),
    "networks and loops": (_changing(seeds.networks, GENERAL), 12),
    "Flex and custom operators": (_changing(seeds.families, mutations.OF_OPTIONS), 17),
    "strings and tables": (_changing(seeds.strings_and_tables, mutations.OF_STRINGS), 7),
    "encoded weights": (_changing(seeds.encoded_weights, mutations.OF_ENCODINGS), 9),
    "external weights": (_external_weights, 3),
    "open axes": (_open_axes, 16),
    "metadata": (_metadata, 8),
    "NNAPI files": (_nnapi, 8),
}


def subject_of(seed: int) -> str:
    shares = [share for _, share in SUBJECTS.values()]
    return random.Random(f"{seed} subject").choices(list(SUBJECTS), shares)[0]


def mutant_of(seed: int) -> Mutant:
    make, _ = SUBJECTS[subject_of(seed)]
    return make(random.Random(seed))
