"""Plants faults in single layers of PyTorch and ONNX ports, and scores the check of inference."""
