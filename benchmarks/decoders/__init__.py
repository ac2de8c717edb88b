"""Tiny transformers of eight families, NumPy ports of them, and the mistakes that ports make."""
