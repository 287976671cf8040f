"""What becomes of a seed on each path."""

import random
import re
import time
import traceback
from collections.abc import Collection, Mapping
from typing import NamedTuple

from nnrun import UnsupportedError
from tools.differential.cases import Case, random_case
from tools.differential.paths import PATHS, NotComparedError
from tools.differential.trials import WrongResultError

# What TFLite Micro cannot be given, by a pattern for the message. Any other refusal is a failure.
_LACKED_BY_TFLM = {
    "an int32 kernel": r"it has int32 input, and only these",
    "an operator": r"(RNN|TOPK_V2|ATAN2).* has no kernel",
    "a form of the int8 LSTM": r"LSTM\).*(has no kernel|has CIFG)",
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
        for lacked, pattern in _LACKED_BY_TFLM.items() if path.endswith("tflm") else ():
            if re.search(pattern, str(error)) and ("int8" not in lacked or "int8" in case.graph.features):
                return Outcome(reason=f"refused, since the runtime lacks {lacked}")
        return Outcome(failure=f"refused: {error}")
    except Exception:
        return Outcome(failure=traceback.format_exc(-4))
    return Outcome()
