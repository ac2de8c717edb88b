"""The models that are ported: in Keras for training and for inference, and in PyTorch."""
