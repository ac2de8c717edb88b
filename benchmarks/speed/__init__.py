"""Measures the product against plain programs, and its growth in time and memory."""
