"""Finds the sites of a quantized graph, and the weights that each is computed from."""

from dataclasses import dataclass, field, replace

from interop.litert.quantized import arithmetic, operators, stored
from interop.litert.signature import ABSENT, Operator, Signature, has_scale
from interop.port_files.quantized import Constant, Grid, RoundedInput, Site


@dataclass(eq=False)
class Step:
    """An operator that the float copy keeps."""

    operator: Operator
    weights: dict[int, Constant] = field(default_factory=dict)
    """By operand. Each reader has its own copy, under its own name."""


class Sites:
    def __init__(self, signature: Signature) -> None:
        self._signature = signature
        self.grids: dict[int, Grid] = {}
        """Of every tensor that holds levels."""
        self.weights: dict[int, Constant] = {}
        """By the tensor that stores each, or that gives it in another type."""
        self.steps: list[Step] = []
        self.sites: dict[int, Site] = {}
        """By tensor, in the order computed."""
        self.constants: list[Constant] = []
        self._waiting: list[Constant] = []
        """For a site. A comparison reads weights and is none."""
        self._sources: dict[int, int] = {}
        """For a tensor that is another in a new type, the one that was computed."""
        self._readings: dict[str, int] = {}
        self._read_tensors()
        for name, tensor in signature.inputs.items():
            if tensor in self.grids:
                self.sites[tensor] = Site(name=name, operator="", grid=self.grids[tensor])
        for operator in signature.operators:
            if not self._gives_a_weight(operator):
                self._visit(operator)

    def _read_tensors(self) -> None:
        signature = self._signature
        used = {own for step in signature.operators for own in (*step.inputs, *step.outputs)}
        for tensor in sorted({*used, *signature.inputs.values()} - {ABSENT}):
            if has_scale(signature.tensors[tensor]):
                self.grids[tensor] = stored.grid_of(signature, tensor)
                if (data := signature.bytes_of(tensor)) is not None:
                    self.weights[tensor] = stored.integer_weight(signature, tensor, data)

    def _gives_a_weight(self, operator: Operator) -> bool:
        if operator.kind not in operators.CONVERSIONS:
            return False
        [source], [target] = operator.inputs, operator.outputs
        weight, data = self.weights.get(source), self._signature.bytes_of(source)
        if data is not None and self._signature.type_of(source) == "FLOAT16":
            weight = stored.float16_weight(self._signature, source, data)
        if weight is None:
            if operator.kind == "DEQUANTIZE" and source not in self.grids:
                why = f"it is {self._signature.type_of(source).lower()}, and has no scale"
                raise stored.unknown_scheme(self._signature, source, why)
            return False
        grid = self.grids.get(target)
        self.weights[target] = stored.requantized(weight, grid) if grid else weight
        return True

    def _visit(self, operator: Operator) -> None:
        self._require_supported(operator)
        step, product = Step(operator), operators.product_of(operator)
        self.steps.append(step)
        if operator.kind in operators.CONVERSIONS:
            [source], [target] = operator.inputs, operator.outputs
            self._sources[target] = self._sources.get(source, source)
        for operand, tensor in enumerate(operator.inputs):
            if tensor in self.weights:
                weight = step.weights[operand] = self._own_copy(self.weights[tensor])
                if product and operand == product.kernel and weight.values.ndim > 1:
                    weight = replace(weight, channel_axis=product.axis)
                self._waiting.append(weight)
        for tensor in operator.outputs:
            is_float = tensor != ABSENT and self._signature.type_of(tensor) == "FLOAT32"
            if tensor in self.grids or (step.weights and is_float):
                self._add(step, tensor)

    def _require_supported(self, operator: Operator) -> None:
        quantized = [tensor for tensor in operator.inputs if tensor in self.grids]
        types = [self._signature.type_of(tensor) for tensor in quantized]
        options, why = operator.table.builtinOptions, None
        if operator.kind in operators.RECURRENT:
            why = f"its {operator.kind} operator rounds at each time step"
        elif (
            getattr(options, "weightsFormat", 0) or getattr(options, "quantSpec", None) is not None
        ):
            why = f"its {operator.kind} operator has weights in a format of its own"
        elif operator.kind in arithmetic.COARSE_IN_16_BITS and "INT16" in types:
            why = f"its {operator.kind} operator works in 16 bits, from a coarse table"
        if quantized and why:
            raise stored.unknown_scheme(self._signature, quantized[0], why)

    def _own_copy(self, weight: Constant) -> Constant:
        count = self._readings[weight.name] = self._readings.get(weight.name, 0) + 1
        return replace(weight, name=f"{weight.name} ({count})") if count > 1 else weight

    def _add(self, step: Step, tensor: int) -> None:
        operator, names, grid = step.operator, self._signature.names, self.grids.get(tensor)
        kind, source = operator.kind, self._sources.get(tensor)
        if source in self._signature.inputs.values():
            kind = ""
        site = self.sites[tensor] = Site(
            name=names[tensor],
            operator=kind,
            grid=grid,
            source="" if source is None else names[source],
            rounding=arithmetic.rounding_of(operator, self.grids),
            slack=arithmetic.slack_of(self._signature, operator, self.grids),
            rounded_input=self._rounded_input(step),
            has_fixed_range=kind in operators.FIXED_RANGES,
            may_hide_a_clamp=bool(grid) and operators.may_hide_a_clamp(operator),
        )
        self.constants += [replace(weight, site=site.name) for weight in self._waiting]
        self._waiting.clear()

    def _rounded_input(self, step: Step) -> RoundedInput | None:
        """A product of floats with levels is what LiteRT calls a hybrid one."""
        product = operators.product_of(step.operator)
        if product is None or product.kernel not in step.weights:
            return None
        x, kernel = step.operator.inputs[product.x], step.operator.inputs[product.kernel]
        if x in self.grids or kernel not in self.grids:
            return None
        return RoundedInput(self._signature.names[x], step.weights[product.kernel].name)
