"""Spells a graph as ONNX nodes. Each value is a vector with an entry for each row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from logitkit.output.export.graph import Keys, Op
from logitkit.typedefs import Array

ML_DOMAIN = "ai.onnx.ml"
_OPERATORS = {
    "+": "Add", "-": "Sub", "*": "Mul", "/": "Div", "power": "Pow", "abs": "Abs", "floor": "Floor",
    "sqrt": "Sqrt", "ln": "Log", "exp": "Exp", "sin": "Sin", "tanh": "Tanh",
    "<": "Less", "<=": "LessOrEqual", "=": "Equal",
}  # fmt: skip
# A tensor of strings has no null. onnxruntime turns Python's missing values into these.
_GAPS = ("", "None", "nan", "<NA>")


class OnnxNodes:
    """`matrix` says which inputs are columns of X. No name given in `taken` is used again."""

    def __init__(self, taken: Sequence[str], matrix: Mapping[Op, int]) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._matrix, self._prefix = matrix, "_"
        while any(name.startswith(self._prefix) for name in taken):
            self._prefix += "_"
        self._spelled: dict[Op, str] = {}
        self._shared: dict[Any, str] = {}
        self._rows = self.node("Shape", taken[0], end=1)

    def of(self, op: Op) -> str:
        if op not in self._spelled:
            self._spelled[op] = self._spell(op)
        return self._spelled[op]

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self._prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def constant(self, values: Any, dtype: type = np.float64) -> str:
        name = f"{self._prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def per_row(self, op: Op) -> str:
        """Even if it is the same in all of them."""
        return self.node("Expand", self.of(op), self._rows)

    def side_by_side(self, columns: Sequence[Op]) -> str:
        """A matrix with a row for each row, so that thousands of terms take a few nodes."""
        if (key := tuple(columns)) not in self._shared:
            if all(x in self._matrix for x in columns):
                places = self.constant([self._matrix[x] for x in columns], np.int64)
                self._shared[key] = self.node("Gather", "X", places, axis=1)
            else:
                vectors = (self.of(x) if x.value is None else self.per_row(x) for x in columns)
                count = self.constant([len(columns)], np.int64)
                shape = self.node("Concat", count, self._rows, axis=0)
                joined = self.node("Concat", *vectors, axis=0)
                stacked = self.node("Reshape", joined, shape, allowzero=1)
                self._shared[key] = self.node("Transpose", stacked)
        return self._shared[key]

    def softmax(self, scores: Sequence[Op]) -> str:
        """By 1 / exp, because in onnxruntime 1.20 Softmax gives no class exactly 0."""
        node, matrix = self.node, self.side_by_side(scores)
        behind = node("Sub", node("ReduceMax", matrix, axes=[1]), matrix)
        odds = node("Reciprocal", node("Exp", behind))
        return node("Div", odds, node("ReduceSum", odds, self.constant([1], np.int64)))

    def _spell(self, op: Op) -> str:
        node, constant, operands = self.node, self.constant, op.operands
        match op.kind:
            case "constant":
                return constant(op.detail)
            case "number" if op in self._matrix:
                return node("Gather", "X", constant(self._matrix[op], np.int64), axis=1)
            case "number" | "text":
                return str(op.detail)
            case "flush":
                return self.of(operands[0])
            case "cos":
                return self._cos(self.of(operands[0]))
            case "atan":
                return self._atan(self.of(operands[0]))
            case "dot":
                intercept, weights = op.detail
                products = node("Mul", self.side_by_side(operands), constant(weights))
                return node("Add", self._row_sums(products), constant(intercept))
            case "lookup":
                return self._lookup(operands, *op.detail)
            case "case":
                *parts, result = map(self.of, operands)
                while parts:
                    number, condition = parts.pop(), parts.pop()
                    result = node("Where", condition, number, result)
                return result
            case "all":
                result, *others = map(self.of, operands)
                for other in others:
                    result = node("And", result, other)
                return result
            case "within":
                small = node("Less", node("Abs", self.side_by_side(operands)), constant(op.detail))
                count = self._row_sums(node("Cast", small, to=TensorProto.DOUBLE))
                return node("Equal", count, constant(len(operands)))
            case "among":
                return node("Less", self._code(operands[0], op.detail), self._count(op.detail))
            case "present":
                gaps = tuple(gap for gap in _GAPS if gap not in op.detail) or _GAPS[:1]
                return node("Equal", self._code(operands[0], gaps), self._count(gaps))
        return node(_OPERATORS[op.kind], *map(self.of, operands))

    def _row_sums(self, matrix: str) -> str:
        return self.node("ReduceSum", matrix, self.constant([1], np.int64), keepdims=0)

    def _count(self, keys: Keys) -> str:
        return self.constant(len(keys), np.int64)

    def _code(self, subject: Op, keys: Keys) -> str:
        """The position of each row's value among the keys, or their number if it is not there."""
        if (subject, keys) not in self._shared:
            listing: dict[str, Any] = {"keys_strings": keys}
            if subject.kind != "text":
                listing = {"keys_tensor": numpy_helper.from_array(np.array(keys, np.float64))}
            self._shared[subject, keys] = self.node(
                "LabelEncoder", self.of(subject), domain=ML_DOMAIN, **listing,
                values_int64s=range(len(keys)), default_int64=len(keys),
            )  # fmt: skip
        return self._shared[subject, keys]

    def _lookup(self, subjects: Sequence[Op], keys: Sequence[Keys], table: Array) -> str:
        place, *codes = map(self._code, subjects, keys, strict=True)
        table = np.pad(table, (0, 1))  # with room for the code of an unseen level
        for code, length in zip(codes, table.shape[1:], strict=True):
            place = self.node("Add", self.node("Mul", place, self.constant(length, np.int64)), code)
        return self.node("Gather", self.constant(table.ravel()), place)

    def _cos(self, x: str) -> str:
        """1 − 2 sin²(x/2): of the circular functions, onnxruntime long had only Sin in doubles."""
        sine = self.node("Sin", self.node("Mul", x, self.constant(0.5)))
        square = self.node("Mul", sine, sine)
        return self.node("Sub", self.constant(1), self.node("Add", square, square))

    def _atan(self, x: str) -> str:
        """In single precision, and then corrected by the tangent of the angle that is left."""
        node, far = self.node, 1e30
        for beyond, bound in (("Greater", far), ("Less", -far)):
            x = node("Where", node(beyond, x, self.constant(bound)), self.constant(bound), x)
        rough = node("Atan", node("Cast", x, to=TensorProto.FLOAT))
        angle = node("Cast", rough, to=TensorProto.DOUBLE)
        sine, cosine = node("Sin", angle), self._cos(angle)
        above = node("Sub", node("Mul", x, cosine), sine)
        return node("Add", angle, node("Div", above, node("Add", cosine, node("Mul", x, sine))))
