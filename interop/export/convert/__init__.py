"""A model as ONNX, by its framework's own exporter. One module a framework."""
