"""A piece of a PyTorch graph that runs as an engine."""

import logging
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

import torch

from tenon import _torch_onnx
from tenon._torch_nodes import is_integer, value_of
from tenon._torch_weights import Places, QuickCheck, Watch, numpy_copy_of, places_of
from tenon.engine import Engine
from tenon.errors import BadInputError, CheckFailedError

_LOG = logging.getLogger("tenon")
_MOST_REBUILDS = 3  # For one weight. After that it is an input.
_MOST_SHORTCUTS = 16  # For each engine. Several modules may share the memory of their weights.


def stay_in_pytorch(what: str, why: str, options: Mapping[str, Any]) -> None:
    if options.get("strict"):
        raise BadInputError(f"{what} would stay in PyTorch, which the option strict forbids: {why}")
    _LOG.warning("%s stays in PyTorch: %s", what, why)


@dataclass(frozen=True)
class _Build:
    engine: Engine
    watch: Watch


@dataclass(frozen=True)
class _Shortcut:
    """From the tensors of an earlier call to their engine."""

    engine: Engine
    is_untouched: QuickCheck


class _Builds:
    """The engines for one choice of which arguments are weights."""

    def __init__(self, names: Sequence[str], is_weight: Sequence[bool]) -> None:
        self.is_weight = is_weight
        self.inputs = [(name, position) for position, name in enumerate(names) if not is_weight[position]]
        self.by_places: dict[Places, _Build] = {}
        self.shortcuts: dict[tuple[int, ...], _Shortcut] = {}
        """By the ids of the weights."""

    def drop(self, places: Places) -> None:
        engine = self.by_places.pop(places).engine
        self.shortcuts = {ids: each for ids, each in self.shortcuts.items() if each.engine is not engine}

    def add_shortcut(self, build: _Build, arguments: Sequence[Any]) -> None:
        if len(self.shortcuts) >= _MOST_SHORTCUTS * len(self.by_places):
            del self.shortcuts[next(iter(self.shortcuts))]
        weights = [*compress(arguments, self.is_weight)]
        self.shortcuts[tuple(map(id, weights))] = _Shortcut(build.engine, build.watch.quick_check(weights))

    def find(self, arguments: Sequence[Any]) -> Engine | None:
        """Every call comes through here, with hundreds of weights: no loop over them may be Python's."""
        weights = [*compress(arguments, self.is_weight)]
        shortcut = self.shortcuts.get(tuple(map(id, weights)))
        return shortcut.engine if shortcut and shortcut.is_untouched(weights) else None


class Segment:
    """It builds when first called, since only then are there real weights and inputs.

    torch.compile gives all modules of one class the same graph, so each set of weights has an engine.
    """

    def __init__(self, module: Any, is_weight: Sequence[bool], options: Mapping[str, Any]) -> None:
        self._module, self._model = module, _torch_onnx.translate(module)
        self._names = [value.name for value in self._model.graph.inputs]
        self._options = {"precision": _precision_of(module), **options}
        self._changes: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._is_refused = self._has_warned = False
        self._builds = _Builds(self._names, is_weight)

    def __call__(self, arguments: Sequence[Any]) -> Sequence[Any]:
        builds = self._builds
        if (engine := builds.find(arguments)) is None:
            with self._lock:
                if build := self._update(arguments):
                    self._builds.add_shortcut(build, arguments)
                builds = self._builds
            if build is None:
                return self._in_pytorch(arguments)
            engine = build.engine
        try:
            return [*engine.run({name: arguments[position] for name, position in builds.inputs}).values()]
        except BadInputError as error:
            outputs = self._in_pytorch(arguments)  # For a bad index, this raises what the caller expects.
            if not self._has_warned:
                stay_in_pytorch("a call", str(error), self._options)
                self._has_warned = True
            return outputs

    def _in_pytorch(self, arguments: Sequence[Any]) -> Sequence[Any]:
        pairs = zip(self._module.graph.find_nodes(op="placeholder"), arguments, strict=True)
        outputs: Sequence[Any] = self._module(*(int(x) if is_integer(node) else x for node, x in pairs))
        return outputs

    def _update(self, arguments: Sequence[Any]) -> _Build | None:
        """Gives the build for these weights, unless Tenon refuses the piece."""
        is_weight, builds = self._builds.is_weight, self._builds.by_places
        if self._is_refused and not builds:
            return None
        weights, names = [*compress(arguments, is_weight)], [*compress(self._names, is_weight)]
        given, changed = places_of(weights), set()
        for places, watch in [(places, build.watch) for places, build in builds.items()]:
            if stale := watch.changed(weights) if places == given else watch.freed:
                changed |= stale
                self._builds.drop(places)
        if given in builds or self._is_refused:
            return builds.get(given)
        self._changes.update(names[position] for position in changed)
        if restless := {name for name in names if self._changes[name] > _MOST_REBUILDS}:
            _LOG.warning("%d weights keep changing, and become inputs of a slower engine", len(restless))
            is_weight = [name in names and name not in restless for name in self._names]
            self._builds = _Builds(self._names, is_weight)
        elif changed:
            _LOG.warning("building again, since %d weights have changed", len(changed))
        return self._build(arguments)

    def _build(self, arguments: Sequence[Any]) -> _Build | None:
        weights = dict(compress(zip(self._names, arguments, strict=True), self._builds.is_weight))
        inputs = {name: arguments[position] for name, position in self._builds.inputs}
        self._warn_if_unlike_trace(arguments)
        expected = self._in_pytorch(arguments)
        sample = {name: numpy_copy_of(tensor) for name, tensor in inputs.items()}
        try:
            engine = _torch_onnx.build(self._model, weights, data=[sample], **self._options)
            objection = _torch_onnx.disagreement(engine, engine.run(inputs), expected)
        except (BadInputError, CheckFailedError) as error:
            objection = str(error)
        if objection:
            stay_in_pytorch(f"a piece of {len(self._module.graph.nodes)} nodes", objection, self._options)
            self._is_refused = True
            return None
        tensors = list(weights.values())
        build = self._builds.by_places[places_of(tensors)] = _Build(engine, Watch(tensors))
        return build

    def _warn_if_unlike_trace(self, arguments: Sequence[Any]) -> None:
        """The graph may hold numbers and casts that PyTorch took from the weights as they were."""
        pairs = zip(map(value_of, self._module.graph.find_nodes(op="placeholder")), arguments, strict=True)
        weights = compress(pairs, self._builds.is_weight)
        if any((traced.shape, traced.dtype) != (given.shape, given.dtype) for traced, given in weights):
            _LOG.warning(
                "a weight has a new shape or type, and PyTorch has not traced the model again, "
                "so results may be wrong: call torch.compiler.reset()"
            )


def _precision_of(module: Any) -> str:
    """A model in half precision, or under autocast, has asked for that."""
    values = (node.meta.get("val") for node in module.graph.nodes if node.op == "call_function")
    types = Counter(each.dtype for each in values if torch.is_tensor(each) and each.is_floating_point())
    usual = max(types, key=types.__getitem__, default=None)
    return {torch.float16: "fp16", torch.bfloat16: "bf16"}.get(usual, "tf32")
