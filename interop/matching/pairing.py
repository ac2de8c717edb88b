"""Which of a port's tensors fills each slot."""

from collections.abc import Collection, Iterator
from math import prod

from interop.base.arrays import Tensors
from interop.matching.layouts import INTERLEAVED
from interop.matching.names import alike, layer_and_role, roles_clash
from interop.matching.slots import Slot, Way


class Pairing:
    """`port` holds the port's first weights, in its order. It may leave out the model's `state`."""

    def __init__(
        self, port: Tensors, layers: dict[str, list[Way]], state: Collection[str], start: Tensors
    ) -> None:
        self._port, self._start = port, start
        self._places = {name: place for place, name in enumerate(port)}
        self._forms: dict[str, list[Slot]] = {}
        """Each slot as the ways of its layer have it, the likely ones first."""
        self._likely: dict[str, list[Slot]] = {}
        self._interleaved: dict[str, list[Slot]] = {}
        for way in (way for ways in layers.values() for way in ways):
            for slot in way.slots:
                forms = self._forms.setdefault(slot.name, [])
                if all(form.shape != slot.shape for form in forms):
                    forms.append(slot)
                likely = self._likely.setdefault(slot.name, [])
                if way.likely:
                    likely.append(slot)
                elif way.kind == INTERLEAVED:
                    self._interleaved.setdefault(slot.name, []).append(slot)
        self._optional = {
            name
            for name, (slot, *_) in self._forms.items()
            if all(segment.tensor in state for segment in slot.segments)
        }
        self._named = alike(port, self._forms)

    def options(self) -> Iterator[tuple[dict[str, str], dict[str, str], bool]]:
        """The port's name for each slot; those that were found by name; and whether order alone
        gave the others."""
        if not len(self._forms) - len(self._optional) <= len(self._port) <= len(self._forms):
            return
        # Generated names such as dense_1 shift between programs, so a partial match may mislead.
        partial = self._named and not self._named.keys() >= self._forms.keys() - self._optional
        for named in (self._named, {}) if partial else (self._named,):
            if all(self._fit(slot, name) is not None for slot, name in named.items()):
                if in_order := self._filled(named, False):
                    yield in_order, named, True
                by_value = self._by_value(self._by_value(named, self._likely), self._interleaved)
                if (other := self._filled(by_value, True)) and other != in_order:
                    yield other, named, False

    def _fit(self, slot: str, name: str) -> int | None:
        fits = (form.fit(self._port[name].shape) for form in self._forms[slot])
        return min((fit for fit in fits if fit is not None), default=None)

    def _fitting(self, slot: str, free: Collection[str]) -> dict[str, int]:
        size = prod(self._forms[slot][0].shape)
        fits = ((name, self._fit(slot, name)) for name in free if self._port[name].size == size)
        return {name: fit for name, fit in fits if fit is not None}

    def _free(self, paired: dict[str, str]) -> dict[str, None]:
        taken = set(paired.values())
        return dict.fromkeys(name for name in self._port if name not in taken)

    def _by_value(self, known: dict[str, str], forms: dict[str, list[Slot]]) -> dict[str, str]:
        paired, free = dict(known), self._free(known)
        for slot in (wanted for wanted in forms if wanted not in known):
            near = [
                (distance, self._places[name], name)
                for name in self._fitting(slot, free)
                for form in dict.fromkeys(forms[slot])
                if (distance := form.distance(self._port[name], self._start)) is not None
            ]
            if near:
                paired[slot] = min(near)[2]
                del free[paired[slot]]
        return paired

    def _filled(self, known: dict[str, str], follows: bool) -> dict[str, str] | None:
        """Give each other slot the first tensor that fits. With `follows`, the first that the
        port has beside the rest of the slot's layer, or after the kernel that feeds it."""
        paired, free = dict(known), self._free(known)
        layers = {layer_and_role(slot)[0]: name for slot, name in known.items()}
        feeders = self._feeders() if follows else {}
        # Unless the port has every tensor, the state takes what the trained ones leave.
        lacks = len(self._port) < len(self._forms)
        for slot in sorted(self._forms, key=lambda slot: lacks and slot in self._optional):
            if slot in known:
                continue
            layer, fitting = layer_and_role(slot)[0], self._fitting(slot, free)
            sibling = layers.get(layer) if follows else None
            anchor = sibling or paired.get(feeders.get(layer, ""))
            ranked = [
                (
                    bool(sibling) and layer_and_role(name)[0] != layer_and_role(sibling)[0],
                    roles_clash(slot, name),
                    0 if sibling else fit,
                    self._places[name] < self._places.get(anchor or "", 0),
                    self._places[name],
                    name,
                )
                for name, fit in fitting.items()
            ]
            if ranked:
                paired[slot] = layers[layer] = min(ranked)[-1]
                del free[paired[slot]]
            elif slot not in self._optional:
                return None
        return None if free else paired

    def _feeders(self) -> dict[str, str]:
        """For a layer without a kernel, the kernel that probably feeds it.

        Keras lists parallel branches in turns: both convolutions, then both normalizations.
        """
        feeders, waiting, seen, fed = {}, list[Slot](), set[str](), False
        for name, (slot, *_) in self._forms.items():
            if (layer := layer_and_role(name)[0]) in seen:
                continue
            seen.add(layer)
            if len(slot.shape) > 1:
                waiting, fed = [slot] if fed else [*waiting, slot], False
            elif kernel := next((one for one in waiting if prod(slot.shape) in one.shape), None):
                feeders[layer], fed = kernel.name, True
                waiting.remove(kernel)
        return feeders
