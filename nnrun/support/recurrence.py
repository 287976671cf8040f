"""Says in plain words which form a model's recurrent layers have, and whether it holds state."""

from collections import Counter
from collections.abc import Sequence

from nnrun.graph import Layer, Network


def describe(network: Network, layers: Sequence[Layer]) -> tuple[str, ...]:
    names = Counter(layer.name for layer in layers)
    forms = [f"{count} fused {name}" for name, count in names.items() if name.endswith(("LSTM", "RNN", "SVDF"))]
    if loops := names["WHILE"]:
        flex = any(name.startswith("FlexTensorList") for name in names)
        forms.append(f"{loops} WHILE loop{'s' * (loops > 1)}" + flex * " with Flex tensor lists, which LiteRT refuses")
    elif _has_written_out_gates(layers):
        forms.append("gates written out as separate operators, either unrolled or as a single step")
    state = "The model holds no hidden state."
    if count := len(network.variables):
        state = (
            f"The model holds hidden state in {count} variable{'s' * (count > 1)}. "
            "A session or an Interpreter carries it from call to call; Model.run starts afresh."
        )
    return f"Recurrent layers: {'; '.join(forms) or 'none found'}.", state


def _has_written_out_gates(layers: Sequence[Layer]) -> bool:
    makers = {output: layer.name for layer in layers for output in layer.outputs}
    return any({makers.get(x) for x in layer.inputs} == {"LOGISTIC", "TANH"} for layer in layers if layer.name == "MUL")
