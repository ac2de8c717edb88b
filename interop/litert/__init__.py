"""Reads `.tflite` files, and runs them in LiteRT."""
