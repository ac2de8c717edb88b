"""Decoding with a cache: a chain of calls is judged against the reference on the whole sequence."""
