"""Describes a quantized `.tflite` file as a program in floats, and the sites at which it rounds."""
