"""A `torch.nn.Module` as the reference. Importing any module here imports PyTorch.

The user's code runs once for each batch, as it is, and is taped. The tape is replayed in float64:
function by function for inference (`tape`), and operator by operator for a training step, backward
pass included (`program`).
"""
