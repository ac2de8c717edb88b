"""Precisions, values with bounds, and how a bound is measured and applied."""
