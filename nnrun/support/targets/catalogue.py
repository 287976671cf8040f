"""The targets, by name and by the format of the model."""

from nnrun.errors import InputError
from nnrun.support.targets.engine import Stage, Target
from nnrun.support.targets.handover import handed_to_nnapi
from nnrun.support.targets.rules import Check, Table, always, doubt, refuse
from nnrun.support.targets.tables import armnn, litert, nnapi, nnapi_delegate, tflm

API_LEVELS = range(27, 34)


def _alike_for_every_layer(check: Check) -> Target:
    return Target([Stage(Table("The model's file format", {}, check))])


def _android(api: int) -> dict[str, Target]:
    later = range(api + 1, API_LEVELS.stop)
    stages = [
        Stage(nnapi_delegate.TABLE, "in the delegate, "),
        Stage(nnapi.TABLE, "the delegate hands it over, but in NNAPI, ", handed_to_nnapi),
    ]
    return {
        "tflite": Target(stages, True, nnapi_delegate.MOST_PARTITIONS, api, later),
        "nnapi": Target([Stage(nnapi.FILE_TABLE)], api=api, later_apis=later),
    }


def _armnn(table: Table) -> dict[str, Target]:
    unread = doubt(always, "the rules of Arm NN's Android driver, which runs NNAPI models, have not been read")
    return {"tflite": Target([Stage(table)], falls_back=True), "nnapi": _alike_for_every_layer(unread)}


def _runtime(table: Table) -> dict[str, Target]:
    foreign = refuse(always, "it is in an NNAPI model, and this runtime reads only TFLite files")
    return {"tflite": Target([Stage(table)]), "nnapi": _alike_for_every_layer(foreign)}


TARGETS = {
    **{f"nnapi:{api}": _android(api) for api in API_LEVELS},
    "armnn-neon": _armnn(armnn.NEON),
    "armnn-cl": _armnn(armnn.CL),
    "armnn-ref": _armnn(armnn.REFERENCE),
    "litert": _runtime(litert.TABLE),
    "tflm": _runtime(tflm.TABLE),
}


def find(name: str, model_format: str) -> Target:
    if name not in TARGETS:
        raise InputError(f"There is no target {name!r}. The choices are {', '.join(TARGETS)}.")
    return TARGETS[name][model_format]
