"""Says what an operator is that nnrun does not have, and what to do about it."""

import re

_OTHER_SIGNATURE = "choose a signature without it, or convert only the function that infers"
# The first pattern that matches a custom operator's whole name counts.
_ACCELERATORS = {
    r"edgetpu.*": ("the Edge TPU", "the Edge TPU compiler"),
    r"ethos-u": ("an Arm Ethos-U", "Vela"),
    r"Neutron(Graph|Op)": ("an NXP Neutron NPU", "the Neutron converter"),
    r"vsi-npu": ("a VeriSilicon NPU", "its compiler"),
    r"DISPATCH_OP": ("an NPU by LiteRT", "LiteRT's ahead-of-time compiler"),
}
_FLEX_KINDS = {
    r"\w+Grad(V\d|WithArgmax)?|\w+BackpropFilter(V2)?|(Resource)?(Sparse)?Apply\w+"
    r"|\w+Gradient(Args)?|CTCLoss(V2)?|\w+CrossEntropyWithLogits": (
        f"is for training, and nnrun only infers; {_OTHER_SIGNATURE}"
    ),
    r"\w+FromTextFile(V2)?": (
        "reads a file, and nnrun lets no model do that; build the table from constants (KeyValueTensorInitializer)"
    ),
    r"(Save|Restore)\w*|(Read|Write)File|MergeV2Checkpoints|MatchingFiles\w*|\w*Reader\w*"
    r"|\w*SummaryFileWriter|Write\w*Summary|(TFRecord|TextLine|FixedLengthRecord|CSV)Dataset(V2)?"
    r"|LoadAndRemapMatrix|GenerateVocabRemapping|ImmutableConst": (
        f"reads or writes files, and nnrun lets no model do that; {_OTHER_SIGNATURE}"
    ),
    r"(Eager)?PyFunc(Stateless)?": (
        "calls Python code that is not in the file; move that code out of the model, or write it in TensorFlow"
    ),
    r".*": (
        "nnrun does not have; move this step out of the model, or write it with operators that docs/operators.md lists"
    ),
}


def why_unknown(name: str, custom: bool) -> str:
    if not custom:
        return "nnrun does not have this operator"
    for pattern, (device, compiler) in _ACCELERATORS.items():
        if re.fullmatch(pattern, name):
            return f"the model was compiled for {device}; give the file that went into {compiler}"
    if name.startswith("Flex"):
        name = name.removeprefix("Flex")
        kind = next(kind for pattern, kind in _FLEX_KINDS.items() if re.fullmatch(pattern, name, re.DOTALL))
        return f"it is TensorFlow's own {name}, which {kind}"
    return "it is a custom operator, whose code is not in the file; give a function for it in custom_ops= of nnrun.load"
