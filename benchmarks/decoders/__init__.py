"""Tiny transformers of seven families, NumPy ports of them, and the mistakes that ports make."""
