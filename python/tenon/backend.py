"""ONNX's standard back-end interface. It needs the package `onnx`."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from tenon.engine import Engine, build
from tenon.errors import BadInputError, UnavailableError

_DEVICE = re.compile(r"CPU|CUDA(:\d+)?")


class BackendRep(base.BackendRep):
    """A prepared model."""

    def __init__(self, engine: Engine, graph: onnx.GraphProto) -> None:
        self.engine = engine
        constants = {tensor.name for tensor in graph.initializer}
        self._input_names = [port.name for port in graph.input if port.name not in constants]
        self._output_names = [port.name for port in graph.output]
        self._results = base.namedtupledict("Outputs", self._output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a dict by name, or one array. The result is indexed by position or name."""
        if not isinstance(inputs, Mapping):
            arrays = inputs if isinstance(inputs, Sequence) else [inputs]
            if len(arrays) != len(self._input_names):
                raise BadInputError(f"expected an array for each of {self._input_names}, found {len(arrays)}")
            inputs = dict(zip(self._input_names, arrays, strict=True))
        outputs = self.engine.run(inputs)
        return self._results(*(outputs[name] for name in self._output_names))


class Backend(base.Backend):
    """Devices are "CPU", "CUDA" and "CUDA:N". Options are those of `tenon.build`."""

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> BackendRep:
        """Builds an engine, in fp32 unless `precision` says otherwise."""
        if not _DEVICE.fullmatch(device):
            raise BadInputError(f"expected the device CPU, CUDA or CUDA:N, found '{device}'")
        # ONNX's test runner passes a test's tolerances along with the options.
        options = {"precision": "fp32"} | {k: v for k, v in options.items() if k not in ("rtol", "atol")}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.onnx"
            onnx.save(model, path)
            try:
                return BackendRep(build(path, device=device.lower(), **options), model.graph)
            except BadInputError as error:
                raise BadInputError(str(error).removeprefix(f"{path}: ")) from None

    @classmethod
    def run_model(
        cls, model: onnx.ModelProto, inputs: Any, device: str = "CPU", **options: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **options).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        """`inputs` has an array for each input that the node names. The `opset_version` is optional."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            if len(inputs) != len(names):
                raise BadInputError(f"expected an array for each of {names}, found {len(inputs)}")
            inputs = dict(zip(names, inputs, strict=True))
        graph = helper.make_graph(
            [node],
            "node",
            [
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
                for name, array in inputs.items()
            ],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opsets = {node.domain: 1, "": options.pop("opset_version", onnx.defs.onnx_opset_version())}
        model = helper.make_model(
            graph, opset_imports=[helper.make_opsetid(*each) for each in opsets.items()]
        )
        return cls.run_model(model, inputs, device, **options)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        """Whether engines can be built for it on this machine."""
        probe = helper.make_node("Neg", ["x"], ["y"])
        try:
            cls.run_node(probe, [np.zeros(1, np.float32)], device, opset_version=13, effort=0)
        except (BadInputError, UnavailableError):
            return False
        return True


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
