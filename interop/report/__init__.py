"""A verdict as terminal text, JSON, a plot or a page."""
