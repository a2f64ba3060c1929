"""Assembles an ONNX graph whose weights stay outside it, as named arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

_OPSETS = (helper.make_opsetid("", 23),)
_IR_VERSION = 11
_MAX_INLINE_ELEMENTS = 16
"""Shape inference needs the values of small constants, such as shapes."""

type Shape = Sequence[int | str]
"""A string names a dimension that may vary."""
type Operand = str | NDArray[Any] | np.generic
"""The name of a value in the graph, or a constant."""


class GraphBuilder:
    """Collects nodes in the order in which they run."""

    def __init__(self) -> None:
        self.tensors: dict[str, NDArray[Any]] = {}
        """The data of the external initializers, by name."""
        self._nodes: list[NodeProto] = []
        self._initializers: list[TensorProto] = []

    def add_node(self, op_type: str, *operands: Operand, **attributes: Any) -> str:
        """Append an operator, and return the name of its output."""
        inputs = [
            operand if isinstance(operand, str) else self._add_constant(np.asarray(operand))
            for operand in operands
        ]
        output = f"{op_type}{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def serialize_model(
        self, input_shapes: Mapping[str, Shape], output_names: Sequence[str]
    ) -> bytes:
        """Return the model, whose inputs and outputs are floats.

        ONNX Runtime selects its fast convolutions only if it knows the inputs' ranks and channels.
        """
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name, shape in input_shapes.items()
        ]
        outputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in output_names
        ]
        graph = helper.make_graph(self._nodes, "graph", inputs, outputs, self._initializers)
        model = helper.make_model(graph, opset_imports=_OPSETS, ir_version=_IR_VERSION)
        return bytes(model.SerializeToString())

    def _add_constant(self, array: NDArray[Any]) -> str:
        name = f"constant{len(self._initializers)}"
        if array.size <= _MAX_INLINE_ELEMENTS:
            self._initializers.append(numpy_helper.from_array(array, name))
            return name
        initializer = TensorProto(
            name=name,
            dims=array.shape,
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            data_location=TensorProto.EXTERNAL,
        )
        initializer.external_data.add(key="location", value=name)
        self._initializers.append(initializer)
        self.tensors[name] = array
        return name
