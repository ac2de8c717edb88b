"""A quantized `.tflite` file as the port."""

from collections.abc import Mapping
from functools import cached_property

from interop.base.arrays import Array, Arrays, Tensors
from interop.litert.port import SignaturePort, picked, prediction
from interop.litert.quantized.copy import LitertCopy, Rewriting
from interop.litert.quantized.sites import Sites
from interop.litert.runtime import Runtime, Session
from interop.litert.signature import Signature
from interop.port_files.quantized import Clamp
from interop.runs.prediction import Prediction

_BUILT_IN, _XNNPACK = "with the built-in kernels", "with XNNPACK"


class QuantizedLitert(SignaturePort):
    ways: tuple[str, ...] = (_BUILT_IN, _XNNPACK)

    def __init__(self, runtime: Runtime, signature: Signature, sites: Sites) -> None:
        super().__init__(runtime, signature)
        self._sites = sites
        self.sites, self.constants = list(sites.sites.values()), sites.constants
        self._shipped = self._open_as_shipped()

    def predict(self, inputs: Arrays, *, with_layers: bool = True) -> Prediction:
        _, outputs = self._run(self._shipped, inputs, {})
        return prediction(inputs, outputs, {})

    def site_values(self, inputs: Arrays, way: str) -> tuple[Tensors, Tensors]:
        tensors = {site.name: tensor for tensor, site in self._sites.sites.items()}
        return self._run(self._showing[way], inputs, tensors)

    def float_copy(self, constants: Mapping[str, Array], clamps: Mapping[str, Clamp]) -> LitertCopy:
        rewriting = Rewriting(self._signature, self._sites, constants, clamps)
        copy = LitertCopy(self._runtime, self._signature, rewriting)
        copy.feeds = self.feeds
        return copy

    @cached_property
    def _showing(self) -> dict[str, Session]:
        model = self._signature.showing(self._sites.sites)
        return {way: self._open(model, with_xnnpack=way == _XNNPACK) for way in self.ways}

    def _run(
        self, session: Session, inputs: Arrays, tensors: Mapping[str, int]
    ) -> tuple[Tensors, Tensors]:
        """These tensors and the outputs, dequantized."""
        signature, grids = self._signature, self._sites.grids
        fed = self._fed(inputs, signature.inputs)
        for tensor in fed.keys() & grids.keys():
            fed[tensor] = grids[tensor].levels(fed[tensor]).astype(signature.dtype_of(tensor))
        found = session.run(fed, [*tensors.values(), *signature.outputs.values()])
        for tensor in found.keys() & grids.keys():
            found[tensor] = grids[tensor].values(found[tensor])
        return picked(found, tensors), picked(found, signature.outputs)
