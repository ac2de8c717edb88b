"""Proves from their values that weights lie on a quantizer's grid, within a step of the model's."""
