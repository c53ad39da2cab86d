"""Writes small ONNX graphs as nested calls: `g.Relu(g.Add(g.input(2, "n"), 1.0))`."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


class Graph:
    def __init__(self, opset=17):
        self.opset = opset
        self.random = np.random.default_rng(0)
        self.nodes, self.initializers, self.inputs = [], [], {}

    def input(self, *shape, dtype="float32"):
        name = f"x{len(self.inputs)}"
        self.inputs[name] = (shape, np.dtype(dtype))
        return name

    def values(self, *shape, dtype="float32"):
        scale = 1 if np.issubdtype(dtype, np.floating) else 20
        return np.asarray(self.random.standard_normal(shape) * scale).astype(dtype)

    def __getattr__(self, op):
        """A string is a tensor's name, None leaves an input out, and anything else is a constant."""

        def add(*inputs, outputs=1, **attributes):
            name = f"{op.lower()}{len(self.nodes)}"
            results = [f"{name}_{position}" for position in range(outputs)]
            self.nodes.append(
                helper.make_node(op, list(map(self._name, inputs)), results, name, **attributes)
            )
            return results[0] if outputs == 1 else results

        return add

    def _name(self, value):
        if value is None or isinstance(value, str):
            return value or ""
        array = np.asarray(value)
        if array.dtype == np.float64 and not isinstance(value, np.ndarray):
            array = array.astype(np.float32)
        self.initializers.append(numpy_helper.from_array(array, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def model(self, *outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)
            for name, (shape, dtype) in self.inputs.items()
        ]
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "graph", inputs, ports, self.initializers)
        versions = {node.domain: 1 for node in self.nodes} | {"": self.opset}
        opsets = [helper.make_opsetid(*each) for each in versions.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def save(self, path, *outputs):
        onnx.save(self.model(*outputs), path)
        return path

    def sample(self, **sizes):
        return {
            name: self.values(*(sizes.get(size, size) for size in shape), dtype=dtype)
            for name, (shape, dtype) in self.inputs.items()
        }
