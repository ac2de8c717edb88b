"""The ways to hold each layer's weights, read from their names and shapes.

The model may be in Keras's layout or in PyTorch's, and the port in either.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from math import isqrt, prod

from interop.base.arrays import Shapes
from interop.matching.interleaved import interleaved_slots
from interop.matching.names import are_pytorch, layer_and_role
from interop.matching.slots import Reorder, Segment, Shape, Slot, Way

KERAS, OUTPUTS_FIRST, INPUTS_LAST = "Keras's", "outputs first", "outputs first, inputs last"

GATES = "a GRU's gates in the other framework's order"
FLATTENED = "a dense kernel's inputs flattened in the other order"
UNFLATTENED = "a dense kernel's outputs reshaped in the other order"
DEPTHWISE = "depthwise kernels as grouped ones"
INTERLEAVED = "queries and keys in another order within each head"

_PROJECTIONS = ("query", "key", "value")


@dataclass(frozen=True)
class Style:
    """What holds for all of a port's layers. Each switch says: as the other framework does."""

    layout: str
    gru_biases: bool = False
    """PyTorch has two tensors, where Keras has two rows."""
    summed_biases: bool = False
    """PyTorch's LSTM has two, where Keras has their sum."""
    projections: bool = False
    """PyTorch packs attention's three into one."""


class Layouts:
    def __init__(self, shapes: Shapes) -> None:
        self._shapes = shapes
        self.pytorch = are_pytorch(shapes)
        self.own = OUTPUTS_FIRST if self.pytorch else KERAS
        self._layers: dict[str, list[str]] = {}
        for name in shapes:
            self._layers.setdefault(layer_and_role(name)[0], []).append(name)

    def styles(self) -> Iterator[Style]:
        """Those that differ for this model, the model's own first."""
        plain = Style(OUTPUTS_FIRST)
        switches = []
        for switch in ("gru_biases", "summed_biases", "projections"):
            matters = self._slots(Style(OUTPUTS_FIRST, **{switch: True})) != self._slots(plain)
            switches.append((False, True) if matters else (False,))
        layouts = dict.fromkeys([self.own, KERAS, OUTPUTS_FIRST, INPUTS_LAST])
        return (Style(*choices) for choices in product(layouts, *switches))

    def ways(self, style: Style) -> dict[str, list[Way]]:
        """By layer, with the plainest way first."""
        found, channels = {}, 0
        for layer, names in self._layers.items():
            kernels = [name for name in names if self._is_kernel(name)]
            if gates := self._gates(names):
                found[layer] = self._recurrent(names, gates, style)
            else:
                found[layer] = list(self._plain(names, kernels, channels, style))
            if kernels:
                shape = self._shapes[kernels[-1]]
                outputs = shape[0] if self.pytorch else shape[-1 if shape[-1] > 1 else -2]
                channels = outputs if len(shape) > 2 else 0
            # A bias knows better, if the kernel is transposed or depthwise.
            if channels and len(shape := self._shapes[names[-1]]) == 1:
                channels = shape[0]
        if style.projections:
            found = self._split(found, style) if self.pytorch else self._packed(found, style)
        return found

    def _slots(self, style: Style) -> list[Slot]:
        return [slot for ways in self.ways(style).values() for slot in ways[0].slots]

    def _is_kernel(self, name: str) -> bool:
        said = are_pytorch([name]) if self.pytorch else "kernel" in name.rpartition("/")[2]
        return said and len(self._shapes[name]) > 1

    def _transposes(self, style: Style) -> bool:
        return (style.layout == KERAS) == self.pytorch

    def _plain(
        self, names: list[str], kernels: list[str], channels: int, style: Style
    ) -> Iterator[Way]:
        """`channels` are those of a convolution just before."""
        slots = {
            name: self._kernel(name, style) if name in kernels else self._as_is(name)
            for name in names
        }

        def way(kind: str, likely: bool, *changed: Slot) -> Way:
            every = slots | {slot.name: slot for slot in changed}
            return Way(tuple(every.values()), kind, likely)

        if not kernels:
            yield way("", True)
            return
        kernel, transposes = kernels[0], self._transposes(style)
        shape, part = self._shapes[kernel], layer_and_role(kernel)[0].rpartition("/")[2]
        if len(shape) == 3 and transposes and part in (*_PROJECTIONS, "attention_output"):
            cut = 1 if part in _PROJECTIONS else 2
            yield way("", True, _matrix(kernel, shape[:cut], shape[cut:], True))
            yield way("attention's heads on an axis of their own", False)
            return
        yield way("", True)
        if len(shape) > 2 and style.layout == OUTPUTS_FIRST and not self.pytorch:
            reorder = Reorder(shape, (len(shape) - 2, len(shape) - 1, *range(len(shape) - 2)))
            grouped = (prod(shape[-2:]), 1, *shape[:-2])
            yield way(DEPTHWISE, False, Slot(kernel, grouped, (Segment(kernel, reorder),)))
        if self.pytorch and style.layout != self.own:
            # An embedding and a normalization have a `weight` too, and nobody turns theirs.
            yield way("a square weight that is no kernel", len(names) == 1, self._as_is(kernel))
        if len(shape) > 2:
            return
        inputs = int(self.pytorch)
        for changed in interleaved_slots(slots[kernel], slots.values(), outputs=1 - inputs):
            yield way(INTERLEAVED, False, *changed)
        for side, kind in ((inputs, FLATTENED), (1 - inputs, UNFLATTENED)):
            for split in _factorings(shape[side]):
                sides = [split if axis == side else (size,) for axis, size in enumerate(shape)]
                changed = [_matrix(kernel, sides[0], sides[1], transposes, reverses=side)]
                if kind == UNFLATTENED:
                    biases = (name for name in names if self._shapes[name] == (shape[side],))
                    reorder = Reorder(split, (1, 0))
                    changed += [_slot(bias, (shape[side],), reorder) for bias in biases]
                yield way(kind, kind == FLATTENED and split[1 - inputs] == channels, *changed)

    def _as_is(self, name: str) -> Slot:
        shape = self._shapes[name]
        return _slot(name, shape, Reorder(shape, tuple(range(len(shape)))))

    def _kernel(self, name: str, style: Style) -> Slot:
        shape = self._shapes[name]
        own, theirs = (_axes(layout, len(shape)) for layout in (self.own, style.layout))
        axes = tuple(map(own.index, theirs))
        return _slot(name, tuple(shape[axis] for axis in axes), Reorder(shape, axes))

    def _gates(self, names: list[str]) -> int:
        """How many a recurrent layer has. Any other layer gives 0."""
        roles = {layer_and_role(name)[1]: self._shapes[name] for name in names}
        hidden = roles.get("recurrent_kernel", ())
        if len(hidden) != 2 or len(roles) < len(names) or len(roles.get("kernel", ())) != 2:
            return 0
        width, units = hidden if self.pytorch else hidden[::-1]
        usual = roles["kernel"][0 if self.pytorch else 1] == width and width % units == 0
        biases = {roles[role] for role in roles.keys() - {"kernel", "recurrent_kernel"}}
        return width // units if usual and biases <= {(width,), (2, width)} else 0

    def _recurrent(self, names: list[str], gates: int, style: Style) -> list[Way]:
        def slots(swaps: bool) -> Iterator[Slot]:
            biases = [name for name in names if "kernel" not in layer_and_role(name)[1]]
            for name in (weight for weight in names if weight not in biases):
                rows, columns = self._shapes[name]
                if self.pytorch:
                    sides: tuple[Shape, Shape] = (gates, rows // gates), (columns,)
                else:
                    sides = (rows,), (gates, columns // gates)
                axis = int(not self.pytorch) if swaps else None
                yield _matrix(name, *sides, self._transposes(style), gates=axis)
            if biases:
                yield from self._biases(biases, gates, swaps, style)

        ways = [Way(tuple(slots(False)))]
        if gates == 3:
            ways.insert(0 if style.gru_biases else 1, Way(tuple(slots(True)), GATES))
        return ways

    def _biases(self, names: list[str], gates: int, swaps: bool, style: Style) -> list[Slot]:
        name, shape = names[0], self._shapes[names[0]]
        width, second = shape[-1], f"{layer_and_role(name)[0]}/bias_hh"
        reorder = Reorder((gates, width // gates), (0, 1), 0 if swaps else None)
        if len(shape) == 2 and style.gru_biases:
            rows = enumerate((name, second))
            return [Slot(bias, (width,), (Segment(name, reorder, row),)) for row, bias in rows]
        if len(shape) == 2:
            return [Slot(name, shape, tuple(Segment(name, reorder, row, row) for row in (0, 1)))]
        if len(names) == 2 and gates == 3 and style.gru_biases:
            segments = tuple(Segment(bias, reorder, 0, row) for row, bias in enumerate(names))
            return [Slot(name, (2, width), segments)]
        if len(names) == 2 and gates != 3 and style.summed_biases:
            return [Slot(name, shape, tuple(Segment(bias, reorder) for bias in names), summed=True)]
        if len(names) == 1 and style.summed_biases and not self.pytorch:
            return [
                Slot(bias, shape, (Segment(name, reorder),), summed=True) for bias in (name, second)
            ]
        return [_slot(bias, shape, reorder) for bias in names]

    def _packed(self, layers: dict[str, list[Way]], style: Style) -> dict[str, list[Way]]:
        """Keras's three projections as `in_proj_weight` and `in_proj_bias`."""
        layers = dict(layers)
        for query in [layer for layer in layers if layer.rpartition("/")[2] == "query"]:
            stem = query.removesuffix("query")
            projections = [stem + projection for projection in _PROJECTIONS]
            if style.layout == KERAS or not layers.keys() >= set(projections):
                continue
            parts = [layers[projection][0].slots for projection in projections]
            if len({len(part) for part in parts}) > 1 or len(parts[0]) > 2:
                continue
            slots: list[Slot] = []
            for leaf, three in zip(("weight", "bias"), zip(*parts, strict=True), strict=False):
                shape = three[0].shape if leaf == "weight" else (prod(three[0].shape),)
                segments = (slot.segments[0]._replace(place=n) for n, slot in enumerate(three))
                packed = Slot(f"{stem}in_proj_{leaf}", (3 * shape[0], *shape[1:]), tuple(segments))
                slots += [packed] if len({slot.shape for slot in three}) == 1 else three
            layers[query] = [Way(tuple(slots))]
            del layers[stem + "key"], layers[stem + "value"]
        return layers

    def _split(self, layers: dict[str, list[Way]], style: Style) -> dict[str, list[Way]]:
        """PyTorch's `in_proj_weight` and `in_proj_bias` as three projections."""

        def thirds(slot: Slot) -> Iterator[Slot]:
            (layer, role), shape = layer_and_role(slot.name), self._shapes[slot.name]
            for piece, part in enumerate(_PROJECTIONS):
                view = (shape[0] // 3, *shape[1:])
                axes = tuple(range(len(view)))[:: -1 if self._transposes(style) else 1]
                segment = Segment(slot.name, Reorder(view, axes), piece)
                name = f"{layer}/{part}/{'bias' if role == 'in_proj_bias' else 'kernel'}"
                yield Slot(name.lstrip("/"), tuple(view[axis] for axis in axes), (segment,))

        layers = dict(layers)
        for layer, names in self._layers.items():
            if all(layer_and_role(name)[1] in ("in_proj_weight", "in_proj_bias") for name in names):
                by_projection = zip(*map(thirds, layers[layer][0].slots), strict=True)
                layers[layer] = [Way(tuple(slot for slots in by_projection for slot in slots))]
        return layers


def _axes(layout: str, rank: int) -> tuple[int, ...]:
    """The order in which a layout holds Keras's axes, which are (spatial..., in, out)."""
    *spatial, inputs, outputs = range(rank)
    return {
        KERAS: (*spatial, inputs, outputs),
        OUTPUTS_FIRST: (outputs, inputs, *spatial),
        INPUTS_LAST: (outputs, *spatial, inputs),
    }[layout]


def _slot(name: str, shape: Shape, reorder: Reorder) -> Slot:
    return Slot(name, shape, (Segment(name, reorder),))


def _matrix(
    name: str,
    rows: Shape,
    columns: Shape,
    transposes: bool,
    *,
    reverses: int | None = None,
    gates: int | None = None,
) -> Slot:
    """A matrix whose rows and columns each run over some axes. `reverses` those of one side."""
    view = rows + columns
    sides = [tuple(range(len(rows))), tuple(range(len(rows), len(view)))]
    if reverses is not None:
        sides[reverses] = sides[reverses][::-1]
    sides = sides[::-1] if transposes else sides
    shape = tuple(prod(view[axis] for axis in side) for side in sides)
    return _slot(name, shape, Reorder(view, sides[0] + sides[1], gates))


def _factorings(size: int) -> list[tuple[int, int]]:
    small = [(factor, size // factor) for factor in range(2, isqrt(size) + 1) if size % factor == 0]
    return list(dict.fromkeys([*small, *((b, a) for a, b in small)]))
