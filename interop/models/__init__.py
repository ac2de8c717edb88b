"""The Python model in float64: loss and gradients, with what rounding can do to them."""
