"""What becomes of a seed on each path."""

import random
import re
import time
import traceback
import warnings
from collections.abc import Collection, Mapping
from typing import NamedTuple

from nnrun import ClippingWarning, UnsupportedError
from tools.differential.cases import Case, random_case
from tools.differential.paths import PATHS, NotComparedError
from tools.differential.trials import WrongResultError


class _Refusal(NamedTuple):
    pattern: str
    paths: Collection[str]
    feature: str | None = None  # That the graph must have.

    def fits(self, error: UnsupportedError, case: Case, path: str) -> bool:
        has_feature = self.feature is None or self.feature in case.graph.features
        return has_feature and path in self.paths and bool(re.search(self.pattern, str(error)))


_TFLM = "for-tflm", "in-tflm"
_WITH_OPEN_AXES = "for-litert", "in-litert", "convert"
# Any other refusal is a failure.
_EXPECTED_REFUSALS = {
    "the runtime lacks an int32 kernel": _Refusal("it has int32 input, and only these", _TFLM),
    "the runtime lacks an operator": _Refusal("(RNN|TOPK_V2|ATAN2).* has no kernel", _TFLM),
    "the runtime lacks that int8 LSTM": _Refusal("LSTM.*(has no kernel|has CIFG)", _TFLM, "int8"),
    "a state would be in several subgraphs": _Refusal(
        "its state would be", ["unrolled"], "stateful layers in subgraphs"
    ),
    "the inputs may disagree on a list's items": _Refusal(
        "list's items.*fix the open axes", _WITH_OPEN_AXES, "several open inputs"
    ),
    "only some sizes lead into a list's branch": _Refusal("known only at some sizes", _WITH_OPEN_AXES, "branches"),
}


class Outcome(NamedTuple):
    """A result was compared and is right, unless there is a reason or a failure."""

    reason: str = ""  # Why nothing was compared.
    failure: str = ""
    seconds: float = 0


class Findings(NamedTuple):
    features: Collection[str]
    redrawn: int
    outcomes: Mapping[str, Outcome]  # By path.


def paths_for(seed: int) -> list[str]:
    return [name for name, path in PATHS.items() if random.Random(f"{name} {seed}").random() < path.share]


def examine(seed: int, paths: Collection[str]) -> Findings:
    warnings.simplefilter("ignore", ClippingWarning)
    case = random_case(seed)
    outcomes = {}
    for path in paths:
        start = time.perf_counter()
        outcomes[path] = outcome_of(case, path)._replace(seconds=time.perf_counter() - start)
    return Findings(case.graph.features, case.redrawn, outcomes)


def outcome_of(case: Case, path: str) -> Outcome:
    try:
        PATHS[path].run(case)
    except NotComparedError as error:
        return Outcome(reason=str(error))
    except WrongResultError as error:
        return Outcome(failure=str(error))
    except UnsupportedError as error:
        for reason, refusal in _EXPECTED_REFUSALS.items():
            if refusal.fits(error, case, path):
                return Outcome(reason=f"refused, since {reason}")
        return Outcome(failure=f"refused: {error}")
    except Exception:
        return Outcome(failure=traceback.format_exc(-4))
    return Outcome()
