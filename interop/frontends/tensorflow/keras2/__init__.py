"""What only Keras 2 needs: reading its files as data, and opening up its fused kernels."""
