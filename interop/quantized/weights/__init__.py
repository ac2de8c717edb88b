"""Traces a file's quantized weights back to the model's, through what a converter has folded in."""
