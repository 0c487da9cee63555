"""A small way to write an ONNX graph: `graph.op("Add", x, 1.0)` returns the result's name."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hpcnn.errors import UserError

OPSETS = {"": 17, "ai.onnx.ml": 3, "com.microsoft": 1}


def element_type(dtype: Any) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class Builder:
    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="hpcnn")
        self.inputs: list[str] = []  # a line about each

    def input(self, name: str, dtype: Any, *row_shape: int, note: str = "") -> str:
        """The members of an ensemble may each ask for the same one."""
        wanted = helper.make_tensor_value_info(
            name, element_type(dtype), ["rows", *row_shape], note
        )
        if known := [each for each in self._graph.input if each.name == name]:
            if known != [wanted]:
                raise UserError(f"the members read {name} differently: export them one by one")
            return name
        self._graph.input.append(wanted)
        kind = "string" if dtype is object else np.dtype(dtype).name
        shape = ", ".join(map(str, ["rows", *row_shape]))
        self.inputs.append(f"input {name}: {kind} [{shape}]" + f", {note}" * bool(note))
        return name

    def output(self, name: str, value: str, dtype: Any, *row_shape: int) -> None:
        while any(name == taken.name for taken in self._graph.input):
            name += "_"
        self._graph.node.append(helper.make_node("Identity", [value], [name]))
        self._graph.output.append(
            helper.make_tensor_value_info(name, element_type(dtype), ["rows", *row_shape])
        )

    def name_of(self, operand: Any) -> str:
        if isinstance(operand, str):
            return operand
        name = f"hpcnn/constant{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(np.asarray(operand), name))
        return name

    def op(self, kind: str, *operands: Any, domain: str = "", **attributes: Any) -> str:
        """Operands are names, or constants in NumPy's types. Returns its first result's name."""
        names, result = list(map(self.name_of, operands)), f"hpcnn/{kind}{len(self._graph.node)}"
        self._graph.node.append(
            helper.make_node(
                kind,
                names,
                [result, *[f"{result}/places"] * (kind == "TopK")],
                domain=domain,
                **attributes,
            )
        )
        return result

    def cast(self, value: str, dtype: Any) -> str:
        return self.op("Cast", value, to=element_type(dtype))

    def serialised(self) -> bytes:
        domains = sorted({node.domain for node in self._graph.node})
        opsets = [helper.make_opsetid(domain, OPSETS[domain]) for domain in domains]
        model = helper.make_model(
            self._graph, opset_imports=opsets, ir_version=8, producer_name="hpcnn"
        )
        return bytes(model.SerializeToString())
