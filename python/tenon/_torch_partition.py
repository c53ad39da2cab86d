"""Cutting a functional ATen graph into as few engines as the operators that stay in PyTorch allow.

Nodes fall into stages, of which the even ones are PyTorch's and the odd ones are engines. Views and
arithmetic on sizes cost nothing, so each side that needs one works it out for itself. An engine thus never
returns a view, and results share memory and have strides just as they would in PyTorch.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from tenon._torch_nodes import Node, is_integer, is_size_arithmetic, is_view, memory_order, value_of

_aten = torch.ops.aten

# Takes the graph of an engine, and whether each of its inputs is a weight.
MakeSegment = Callable[[Any, Sequence[bool]], Callable[[Sequence[Any]], Any]]


class Partition:
    def __init__(self, module: Any, kept: Collection[Node], weights: Collection[Node], device: Any) -> None:
        self.weights, self.device = weights, device
        self.free: set[Node] = set()
        self._module = module
        self._stages: dict[int, list[Node]] = defaultdict(list)
        stage_of: dict[Node, int] = {}
        latest_kept = 0
        for node in module.graph.nodes:
            stage = max((stage_of[source] for source in node.all_input_nodes), default=0)
            if node.target is operator.getitem and node not in kept:
                if node.args[0] in self.free:
                    self.free.add(node)
            elif node.op != "call_function" or node in kept:
                # They keep their order, since some draw random numbers or have effects.
                stage = latest_kept = (
                    max(stage + stage % 2, latest_kept) if node.all_input_nodes else latest_kept
                )
            elif is_view(node) or is_size_arithmetic(node):
                self.free.add(node)
            else:
                stage |= 1
            stage_of[node] = stage
            if node not in self.free:
                self._stages[stage].append(node)

    def assemble(self, make_segment: MakeSegment) -> Any:
        self.graph = torch.fx.Graph()
        self._placed: dict[Node, Node] = {}
        pieces = {stage: _Piece(self, nodes) for stage, nodes in self._stages.items() if stage % 2}
        for stage, nodes in sorted(self._stages.items()):
            if stage in pieces and pieces[stage].is_worth_an_engine:
                self._placed |= pieces[stage].call(make_segment)
            else:
                for node in nodes:
                    self.outside(node)
        return torch.fx.GraphModule(self._module, self.graph)

    def outside(self, node: Node) -> Node:
        """Its value in PyTorch."""
        if node not in self._placed:
            self._placed[node] = self.graph.node_copy(node, self.outside)
        return self._placed[node]


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def _permuted(graph: Any, node: Node, order: Sequence[int]) -> Node:
    if list(order) == sorted(order):
        return node
    permuted = graph.call_function(_aten.permute.default, (node, list(order)))
    if value_of(node) is not None:
        permuted.meta["val"] = value_of(node).permute(order)
    return permuted


class _Piece:
    """The graph of one engine. Tensors cross its edge with their axes in memory's order, uncopied."""

    def __init__(self, partition: Partition, nodes: Sequence[Node]) -> None:
        self._partition, self._nodes = partition, nodes
        self._members = set(nodes)
        self._results = [node for node in nodes if self._is_needed_outside(node)]
        self._sources: dict[Node, None] = {}
        for node in nodes:
            self._find_sources(node)

    @property
    def is_worth_an_engine(self) -> bool:
        return bool(self._results) and any(source not in self._partition.weights for source in self._sources)

    def _is_needed_outside(self, node: Node) -> bool:
        def is_needed(user: Node) -> bool:
            return (
                self._is_needed_outside(user) if user in self._partition.free else user not in self._members
            )

        return any(map(is_needed, node.users))

    def _find_sources(self, node: Node) -> None:
        for source in node.all_input_nodes:
            if is_integer(source) or source in self._members:
                continue
            if source in self._partition.free:
                self._find_sources(source)
            else:
                self._sources[source] = None

    def call(self, make_segment: MakeSegment) -> dict[Node, Node]:
        """Adds the call to PyTorch's graph, and gives the results there."""
        self._graph, outer = torch.fx.Graph(), self._partition.graph
        self._placed: dict[Node, Node] = {}
        self._arguments: list[Node] = []
        self._sizes: dict[str, tuple[Node, int]] = {}
        for source in self._sources:
            self._take_tensor(source)
        for node in self._nodes:
            self._inside(node)
        orders = [memory_order(value_of(node)) for node in self._results]
        pairs = list(zip(self._results, orders, strict=True))
        self._graph.output([_permuted(self._graph, self._placed[node], order) for node, order in pairs])

        is_weight = [source in self._partition.weights for source in self._sources]
        is_weight += [False] * (len(self._arguments) - len(is_weight))
        segment = make_segment(torch.fx.GraphModule({}, self._graph), is_weight)

        def run_engine(*arguments: Any) -> Any:
            return segment(arguments)

        call = outer.call_function(run_engine, tuple(self._arguments))
        return {
            node: _permuted(outer, outer.call_function(operator.getitem, (call, number)), _inverse(order))
            for number, (node, order) in enumerate(pairs)
        }

    def _take(self, name: str, value: Any, argument: Node) -> Node:
        placeholder = self._graph.placeholder(name)
        placeholder.meta["val"] = value
        self._arguments.append(argument)
        for axis, size in enumerate(getattr(value, "shape", ())):
            self._sizes.setdefault(str(size), (placeholder, axis))
        return placeholder

    def _take_tensor(self, source: Node) -> None:
        value, outer, device = value_of(source), self._partition.graph, self._partition.device
        order = [*range(value.ndim)] if source in self._partition.weights else memory_order(value)
        argument = _permuted(outer, self._partition.outside(source), order)
        if value.device != device and source not in self._partition.weights:
            argument = outer.call_method("to", (argument, device))  # A scalar, which PyTorch lets mix.
        placeholder = self._take(source.name, value.permute(order), argument)
        self._placed[source] = _permuted(self._graph, placeholder, _inverse(order))

    def _inside(self, node: Node) -> Any:
        if node not in self._placed:
            self._placed[node] = (
                self._integer(node) if is_integer(node) else self._graph.node_copy(node, self._inside)
            )
        return self._placed[node]

    def _integer(self, node: Node) -> Any:
        value = value_of(node)
        if isinstance(value, int) or value.node.expr.is_number:
            return int(value)
        if str(value) not in self._sizes:
            is_at_hand = node.target is not _aten.sym_size.int or node.args[0] in self._placed
            if node in self._partition.free and is_at_hand:
                return self._graph.node_copy(node, self._inside)
            outer, number = self._partition.graph, self._partition.outside(node)
            kind = {"dtype": torch.int64, "device": self._partition.device}
            if not statically_known_true(value >= 0):
                return self._take(node.name, value, outer.call_function(torch.full, ((), number), kind))
            # As the size of an empty tensor, the engine knows it before it runs.
            self._take(
                node.name, torch.empty(value, 0, **kind), outer.call_function(torch.empty, (number, 0), kind)
            )
        size = self._graph.call_function(_aten.sym_size.int, self._sizes[str(value)])
        size.meta["val"] = value
        return size
