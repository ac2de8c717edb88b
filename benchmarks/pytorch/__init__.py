"""PyTorch references, with ports that Keras or NumPy really computes; and lower precisions."""
