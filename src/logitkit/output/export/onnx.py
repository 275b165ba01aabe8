"""A model as ONNX."""

from __future__ import annotations

import json
from importlib.metadata import version
from typing import TYPE_CHECKING

from logitkit import extras
from logitkit.design.encoding import ArrayEncoding
from logitkit.errors import ExportError, quoted
from logitkit.inference.results import Results
from logitkit.output.export.graph import Op, case
from logitkit.output.export.translation import Translation, refusing_deep_nesting, translate

if TYPE_CHECKING:
    from onnx import ModelProto

    from logitkit.output.export.onnx_nodes import OnnxNodes

# Those of ONNX 1.15, the first whose LabelEncoder takes doubles.
_IR_VERSION, _OPSET, _ML_OPSET = 9, 17, 4
_OUTPUT = "probability"


def to_onnx(results: Results) -> ModelProto:
    """The inputs are a vector for each variable, or the matrix `X` if the columns had no names.

    The one output, `probability`, is shaped as `predict_proba`'s and is NaN where a row cannot
    be scored. The metadata has `classes` and, of two, the `positive` one, as JSON.
    """
    extras.require("onnx", "to_onnx", "onnx")
    from onnx import TensorProto, helper

    from logitkit.output.export.onnx_nodes import ML_DOMAIN, OnnxNodes

    encoding, outcome = results.encoding, results.outcome
    with refusing_deep_nesting("ONNX"):
        model = translate(results)
        is_matrix = isinstance(encoding, ArrayEncoding) and encoding.names is None
        matrix = {x: j for j, x in enumerate(model.inputs[: encoding.n_columns * is_matrix])}
        types = {"number": TensorProto.DOUBLE, "text": TensorProto.STRING}
        inputs: list[tuple[str, int, list[str | int]]] = []
        if matrix:
            inputs.append(("X", TensorProto.DOUBLE, ["rows", len(matrix)]))
        inputs += [(x.detail, types[x.kind], ["rows"]) for x in model.inputs if x not in matrix]
        nodes = OnnxNodes(_checked([name for name, _, _ in inputs]), matrix)
        result = _probability(model, nodes)

    shape: list[str | int] = ["rows"] if outcome.event is not None else ["rows", len(model.scores)]
    graph = helper.make_graph(
        [*nodes.nodes, helper.make_node("Identity", [result], [_OUTPUT])],
        "logistic regression",
        [helper.make_tensor_value_info(*described) for described in inputs],
        [helper.make_tensor_value_info(_OUTPUT, TensorProto.DOUBLE, shape)],
        nodes.constants,
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    if any(node.domain == ML_DOMAIN for node in nodes.nodes):
        opsets.append(helper.make_opsetid(ML_DOMAIN, _ML_OPSET))
    proto = helper.make_model(
        graph, opset_imports=opsets, ir_version=_IR_VERSION,
        producer_name="logitkit", producer_version=version("logitkit"),
    )  # fmt: skip
    described = {"classes": json.dumps(outcome.classes)}
    if outcome.event is not None:
        described["positive"] = json.dumps(outcome.positive)
    helper.set_model_props(proto, described)
    return proto


def _probability(model: Translation, nodes: OnnxNodes) -> str:
    def checked(score: Op) -> Op:
        return case((model.readable, case((model.defined, score))))

    if len(model.scores) > 1:
        return nodes.softmax([checked(z) for z in model.scores])
    odds_against = Op("exp", [checked(-model.scores[0])])
    return nodes.node("Reciprocal", nodes.per_row(odds_against + 1))


def _checked(names: list[str]) -> list[str]:
    if not names:
        raise ExportError(
            "An ONNX model needs an input, and this model has only an intercept. Its probability "
            "is the same for every row."
        )
    for name in names:
        if name in ("", _OUTPUT) or (name == "X" and names.count(name) > 1):
            raise ExportError(
                f"An ONNX input cannot be named {quoted(name)}. Rename that column, and fit again."
            )
    return names
