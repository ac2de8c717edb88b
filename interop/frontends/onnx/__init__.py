"""An ONNX file as the reference, computed node by node in float64."""
