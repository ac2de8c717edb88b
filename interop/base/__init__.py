"""The types that every package passes around: arrays, errors and the verdict."""
