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

# Any other refusal is a failure. Each has the paths that may give it, a pattern, and the reason that is counted.
_EXPECTED_REFUSALS = (
    ("for-tflm in-tflm", r"Cannot mend .* it has int32 input, and only these", "the runtime lacks an int32 kernel"),
    ("for-tflm in-tflm", r"Cannot mend .*(RNN|LSTM|TOPK_V2|ATAN2).* has no kernel", "the runtime lacks an operator"),
)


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
        outcomes[path] = _outcome(case, path)._replace(seconds=time.perf_counter() - start)
    return Findings(case.graph.features, case.redrawn, outcomes)


def _outcome(case: Case, path: str) -> Outcome:
    try:
        PATHS[path].run(case)
    except NotComparedError as error:
        return Outcome(reason=str(error))
    except WrongResultError as error:
        return Outcome(failure=str(error))
    except UnsupportedError as error:
        for paths, pattern, reason in _EXPECTED_REFUSALS:
            if path in paths.split() and re.match(pattern, str(error)):
                return Outcome(reason=f"refused: {reason}")
        return Outcome(failure=f"refused: {error}")
    except Exception:
        return Outcome(failure=traceback.format_exc(-4))
    return Outcome()
