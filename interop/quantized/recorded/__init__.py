"""Checks a recorded run whose weights are quantized, and are given dequantized."""
