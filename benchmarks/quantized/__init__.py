"""Scores the check of quantized ONNX and LiteRT files, made by those runtimes' own quantizers."""
