"""Building, loading and running engines."""

import operator
import pathlib
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from tenon import _arrays, _containers, _native, network
from tenon import operators as _operators
from tenon._runner import Runner
from tenon.description import CheckReport, Description, Timing
from tenon.errors import BadInputError
from tenon.network import Network, TensorType
from tenon.operators import Operators

if TYPE_CHECKING:
    import onnx
    import torch

Path: TypeAlias = str | PathLike[str]
Shape: TypeAlias = Sequence[int]
Precision: TypeAlias = Literal["fp32", "tf32", "fp16", "bf16", "int8", "fp8"]
Calibration: TypeAlias = Literal["minmax", "percentile", "entropy", "mse"]
Tier: TypeAlias = Literal["plain", "portable", "hopper", "library"]
Arrays: TypeAlias = Mapping[str, Any]
Data: TypeAlias = Path | Iterable[Arrays | tuple[Arrays, Arrays]]
"""A folder of samples, or for each sample its NumPy inputs by name, alone or paired with its outputs."""
Progress: TypeAlias = Callable[[str, int, int], object]
"""Called with a stage, and the work done of its total. What it raises ends the build."""
Log: TypeAlias = Callable[[str, str], object]
"""Called with "debug", "info" or "warning", and a message, in place of the logger "tenon"."""

ArrayT = TypeVar("ArrayT")
SizeT = TypeVar("SizeT")


class Engine:
    """A compiled model, from `build` or `load`. Any number of threads may use it at once."""

    def __init__(self, native: _native.Engine) -> None:
        self._native = native
        self._thread = threading.local()
        self._captured: list[_native.Context] = []
        self._description = description = self.describe()
        self._device = description.device
        self._output_names = [output.name for output in description.outputs]
        self._inputs = {port.name: port for port in description.inputs}
        self._has_containers = _containers.any_among([*description.inputs, *description.outputs])

    def __repr__(self) -> str:
        return f"<tenon.Engine on {self._device}, with outputs {self._output_names}>"

    @property
    def device(self) -> str:
        """Where it runs: "cpu" or "cuda:N"."""
        return self._device

    @property
    def allocations(self) -> int:
        """How often this thread's runs have allocated scratch memory. A shape seen before adds nothing."""
        return self._runner().context.allocations()

    def run(self, inputs: Mapping[str, ArrayT]) -> dict[str, ArrayT]:
        """Returns new arrays by name, in the model's order, of the same library and device as the inputs.

        With PyTorch or CuPy arrays on the GPU, the work is queued on that library's current stream, and may
        still be running on return.

        A sequence is a list of arrays, and an optional that is not present is None.
        """
        if type(inputs) is not dict:
            if not isinstance(inputs, Mapping):
                raise BadInputError(f"expected a dict of arrays by input name, found {type(inputs).__name__}")
            inputs = dict(inputs)  # An .npz file makes a new array each time that it is asked.
        if self._has_containers:
            return _containers.unpack(self._runner().run(_containers.pack(inputs, self._inputs)))
        return self._runner().run(inputs)

    def check_replays(self) -> None:
        """Raises if an index was out of range in a finished replay of a run that this thread captured."""
        self._runner().context.check_replays()

    def save(self, path: Path) -> None:
        """Replaces `path` in one step: after a failure, a file that was there is as it was."""
        self._native.save(path)

    def serialize(self) -> bytes:
        """What `save` writes, and `load` takes too."""
        return self._native.serialize()

    def weights(self) -> dict[str, TensorType]:
        """What `refit` can replace, by the source model's names."""
        return {name: TensorType(type, tuple(shape)) for name, type, shape in self._native.weights()}

    def refit(self, weights: Mapping[str, Any], data: Data | None = None) -> "Engine":
        """Returns a new engine with this one's kernels, and these NumPy arrays for some of its weights.

        It is verified, on `data` if there is any, but nothing is tuned. `data` also calibrates 8 bits anew.
        """
        with _arrays.host_views(weights) as views, _native_data(data) as samples:
            return Engine(self._native.refit(views, samples))

    def describe(self, shapes: Mapping[str, Shape] | None = None) -> Description:
        """An input that `shapes` leaves out has the shape that the engine was tuned for."""
        return self._native.describe(dict(shapes or {}))

    def calibration_cache(self) -> bytes:
        """The ranges that it was calibrated to, as the contents of a TensorRT calibration cache."""
        return self._native.calibration_cache()

    def bench(
        self,
        shapes: Mapping[str, Shape] | None = None,
        *,
        seconds: float = 1.0,
        warmup_seconds: float = 0.2,
        profile: bool = False,
        trace: bool = False,
        streams: int = 1,
        inputs: Mapping[str, Any] | None = None,
    ) -> Timing:
        """Times back-to-back runs on seeded random inputs.

        Args:
            profile: Also time each step by itself, and work out its limit.
            trace: Also find when each step runs. It implies `profile`.
            streams: With more than one, also measure the throughput of that many contexts side by side.
            inputs: NumPy arrays, for a model that random values do not suit. The others are made up.
        """
        if inputs and self._has_containers:
            inputs = _containers.pack(inputs, self._inputs)
        with _arrays.host_views(inputs or {}) as views:
            return self._native.bench(
                dict(shapes or {}), warmup_seconds, seconds, profile, trace, streams, views
            )

    def check(
        self,
        data: Data | None = None,
        *,
        shapes: Mapping[str, Shape] | None = None,
        tolerance: float | None = None,
        reproducer: Path | None = None,
    ) -> CheckReport:
        """Compares the engine, as it is fused and tuned, with the reference and with the samples' outputs.

        Args:
            data: Without any, seeded random values at `shapes`, or else at the shapes that the build checked.
            tolerance: In place of the one that the engine was built with.
            reproducer: A folder to make, if something is at fault, with a small engine that shows it.
        """
        with _native_data(data) as samples:
            return self._native.check(samples, dict(shapes or {}), tolerance, reproducer)

    def _runner(self) -> Runner:
        try:
            runner: Runner = self._thread.runner
        except AttributeError:
            runner = self._thread.runner = Runner(self._native, self._description, self._captured)
        return runner


def _viewed(data: Iterable[Any]) -> Generator[tuple[Any, Any, int], None, None]:
    """Each sample's views are valid until the next is asked for."""
    if isinstance(data, Mapping):
        raise BadInputError("data: expected a list of samples, found one dict. Give [sample]")
    total = len(data) if isinstance(data, Sequence) else 0
    for position, sample in enumerate(data):
        pair = sample if isinstance(sample, tuple) else (sample, {})
        if len(pair) != 2 or not all(isinstance(arrays, Mapping) for arrays in pair):
            raise BadInputError(
                "data: expected a dict of inputs, or a pair of dicts, for each sample; "
                f"found {type(sample).__name__}"
            )
        try:
            with _arrays.host_views(pair[0]) as inputs, _arrays.host_views(pair[1]) as outputs:
                yield inputs, outputs, total
        except BadInputError as error:
            raise BadInputError(f"sample {position}: {error}") from None


@contextmanager
def _native_data(data: Data | None) -> Iterator[Any]:
    if data is None or isinstance(data, str | PathLike):
        yield data
        return
    with closing(_viewed(data)) as samples:
        yield lambda: next(samples, None)


def _cache_text(cache: Path | bytes | None) -> bytes | None:
    if not isinstance(cache, str | PathLike):
        return None if cache is None else bytes(cache)
    try:
        return pathlib.Path(cache).read_bytes()
    except OSError as error:
        raise BadInputError(f"calibration_cache: cannot read {cache}: {error.strerror}") from None


def _add_callbacks(
    environment: _native.Environment, operators: Operators, progress: Progress | None, log: Log | None
) -> None:
    environment.operators = _operators.to_native(operators)
    if log is not None:
        environment.log_to(log)
    if progress is not None:
        environment.report_progress_to(progress)


def _names(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _shape(sizes: Any) -> list[int]:
    return [operator.index(size) for size in sizes]


def _range(subject: str, given: Any, one_size: Callable[[Any], SizeT]) -> list[SizeT]:
    try:
        return [one_size(given)] * 3
    except TypeError:
        pass
    try:
        low, best, high = map(one_size, given)
    except (TypeError, ValueError):
        raise BadInputError(f"{subject}: expected one size or (low, best, high), found {given!r}") from None
    return [low, best, high]


@contextmanager
def _native_settings(
    given: Mapping[str, Any],
) -> Iterator[tuple[_native.BuildOptions, _native.Environment, Any]]:
    """The options, the environment and the samples, from all the arguments of `build` by name."""
    shapes, dims = given["shapes"] or {}, given["dims"] or {}
    options = _native.BuildOptions(
        precision=given["precision"],
        io_types=dict(given["io_types"] or {}),
        shapes={name: _range(f"shapes['{name}']", sizes, _shape) for name, sizes in shapes.items()},
        dims={name: _range(f"dims['{name}']", sizes, operator.index) for name, sizes in dims.items()},
        effort=given["effort"],
        tolerance=given["tolerance"],
        keep_fp32=_names(given["keep_fp32"]),
        tier=given["tier"],
        strict=given["strict"],
        libraries=given["libraries"],
        targets=_names(given["targets"]),
        lean=given["lean"],
        may_rebuild=given["may_rebuild"],
    )
    options.weights = given["weights"] or ""
    options.calibrate(given["calibration"], _cache_text(given["calibration_cache"]))
    environment = _native.Environment(
        given["device"], given["threads"], given["cache_dir"], given["memory_limit"]
    )
    _add_callbacks(environment, given["operators"], given["progress"], given["log"])
    with _native_data(given["data"]) as samples:
        yield options, environment, samples


def build(
    model: "Path | Network | bytes | onnx.ModelProto | torch.nn.Module",
    *,
    example_inputs: Any = None,
    weights: Path | None = None,
    device: str | None = None,
    precision: Precision = "tf32",
    shapes: Mapping[str, Shape | tuple[Shape, Shape, Shape]] | None = None,
    dims: Mapping[str, int | tuple[int, int, int]] | None = None,
    io_types: Mapping[str, str] | None = None,
    effort: int = 2,
    tolerance: float | None = None,
    keep_fp32: str | Sequence[str] = (),
    tier: Tier | None = None,
    strict: bool = False,
    libraries: bool = True,
    threads: int = 0,
    cache_dir: Path | None = None,
    data: Data | None = None,
    calibration: Calibration = "mse",
    calibration_cache: Path | bytes | None = None,
    targets: str | Sequence[str] = (),
    lean: bool = False,
    may_rebuild: bool = True,
    memory_limit: int | None = None,
    operators: Operators = (),
    progress: Progress | None = None,
    log: Log | None = None,
) -> Engine:
    """Compiles, tunes and verifies a model. Messages go to the logger "tenon".

    Args:
        model: An ONNX file, its bytes, an onnx.ModelProto, a Network, a Darknet cfg, or a PyTorch module.
        example_inputs: Of a PyTorch module: a tensor, a tuple of arguments, or a dict of keywords.
        weights: Of a Darknet cfg. The default is the file beside it that ends in .weights.
        device: "auto", "cpu", "cuda" or "cuda:N". The default is $TENON_DEVICE, or else "auto".
        shapes: By input name, one shape or (low, best, high).
        dims: The same, by the name that the model gives a dimension.
        io_types: Other floating-point types for inputs and outputs, such as {"x": "fp16"}.
        effort: From 0, which trusts the cost model and times nothing, to 3.
        tolerance: The relative L2 error allowed from end to end. The default depends on the precision.
        keep_fp32: Layers to keep in FP32, as patterns with * and ?.
        tier: Use this family of kernels wherever it can run, and none above it.
        strict: Fail where a tactic would be dropped with a warning.
        libraries: Try cuBLASLt and cuDNN too, where installed. An engine that uses one needs it to run.
        threads: CPU threads, for building and for running. 0 means one per core.
        cache_dir: For compiled kernels and timings.
        data: Real inputs. All calibrate INT8 and FP8, one at a time. The first 16 verify the engine and
            decide its layers' precisions.
        calibration: How INT8 finds the range of each tensor.
        calibration_cache: TensorRT's, as a file or its bytes. Its ranges take the place of the samples'.
        targets: What the saved engine is compiled for: "cpu", or cards such as "sm_86" that need not be here.
        lean: Save the compiled parts alone. Such a file can be neither rebuilt nor checked.
        may_rebuild: If not, loading the engine never compiles: it fails where it would have to.
        memory_limit: The bytes of device memory that it may hold, while it is tuned and when it runs.
        operators: Custom operators, and the paths of plugins.
    """
    arguments = dict(locals())
    if "torch" in sys.modules and isinstance(model, sys.modules["torch"].nn.Module):
        from tenon import _torch_module

        return _torch_module.build(arguments.pop("model"), arguments.pop("example_inputs"), arguments)
    if example_inputs is not None:
        raise BadInputError(
            f"example_inputs: expected a PyTorch module as the model, found {type(model).__name__}"
        )
    with _native_settings(arguments) as (options, environment, samples):
        source = model if isinstance(model, str | PathLike) else network.to_native(model)
        return Engine(_native.build(source, options, environment, samples))


def load(
    path: Path | bytes,
    *,
    device: str | None = None,
    threads: int = 0,
    cache_dir: Path | None = None,
    may_rebuild: bool | None = None,
    memory_limit: int | None = None,
    operators: Operators = (),
    progress: Progress | None = None,
    log: Log | None = None,
) -> Engine:
    """Opens an engine file or its bytes, and tests it if this machine is new to it.

    One that fails, or that was compiled for another device or version, is rebuilt, with a message.
    `may_rebuild` overrules what the engine's build has said about that.
    """
    environment = _native.Environment(device, threads, cache_dir, memory_limit, may_rebuild)
    _add_callbacks(environment, operators, progress, log)
    if isinstance(path, bytes | bytearray | memoryview):
        return Engine(_native.deserialize(bytes(path), environment))
    return Engine(_native.load(path, environment))
