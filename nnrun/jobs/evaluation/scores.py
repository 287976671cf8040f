"""What an evaluation finds."""

import dataclasses
from collections.abc import Sequence
from dataclasses import field
from typing import Any

from nnrun.errors import InputError
from nnrun.jobs import gates
from nnrun.jobs.gates import Check
from nnrun.records import frozen


@frozen()
class Mistake:
    file: str
    row: int | None  # Counting from 0, in a file of several samples.
    seconds: float | None
    truth: str | float
    predicted: str | float
    error: float  # How far the predicted class's score is above the true one's, or the value from the truth.


@frozen()
class ClassScore:
    label: str
    samples: int
    precision: float | None  # None if it was never predicted.
    recall: float | None  # None if it has no samples.


@frozen()
class Classification:
    samples: int
    right: int
    accuracy: float
    top_k: int | None  # None if the model gives no ranking, or has no more classes than that.
    top_k_accuracy: float | None
    classes: Sequence[ClassScore]
    confusion: Sequence[Sequence[int]] | None  # A row for each true one of `classes`, and a column for each predicted.
    mistakes: Sequence[Mistake]  # The worst first.
    twin: "Classification | None" = None
    agreement: float | None = None  # The share of samples for which the twin predicts the same class.
    task: str = "classification"

    def checks(self, min_accuracy: float | None = None, max_rmse: float | None = None) -> list[Check]:
        if max_rmse is not None:
            raise InputError("A classifier has no RMSE. Use --min-accuracy, or --task regression.")
        return [] if min_accuracy is None else [gates.at_least("accuracy", self.accuracy, min_accuracy, percent)]

    def to_dict(self) -> dict[str, Any]:
        return _as_dict(self)


@frozen()
class Regression:
    samples: int
    mae: float
    rmse: float
    mistakes: Sequence[Mistake]
    examples: Sequence[tuple[float, float]] = field(repr=False)  # An even choice of true and predicted values.
    twin: "Regression | None" = None
    difference: float | None = None  # The RMS between the twin's values and these.
    task: str = "regression"

    def checks(self, min_accuracy: float | None = None, max_rmse: float | None = None) -> list[Check]:
        if min_accuracy is not None:
            raise InputError("A regression has no accuracy. Use --max-rmse, or --task classification.")
        return [] if max_rmse is None else [gates.at_most("RMSE", self.rmse, max_rmse, "{:.6g}".format)]

    def to_dict(self) -> dict[str, Any]:
        return _as_dict(self)


Evaluation = Classification | Regression


def _as_dict(found: Evaluation) -> dict[str, Any]:
    """`dataclasses.asdict` would copy a large confusion matrix number by number."""
    fields = {x.name: getattr(found, x.name) for x in dataclasses.fields(found) if x.repr}
    fields |= {key: list(map(dataclasses.asdict, fields[key])) for key in ("classes", "mistakes") if key in fields}
    return fields | {"twin": found.twin and _as_dict(found.twin)}


def percent(share: float) -> str:
    """Never 0% or 100% unless it is."""
    digits = next((n for n in range(2, 9) if share in (0, 1) or 0 < round(share * 100, n) < 100), 9)
    return f"{share * 100:.{digits}f}".rstrip("0").rstrip(".") + "%"
