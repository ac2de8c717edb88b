"""Reads a quantized ONNX file as a program in floats, and the places at which that is rounded."""
