"""Tests the verdict on generated programs, as compilers are tested.

There are two oracles. A program's own run must pass, and a copy with a visible fault must not.
"""
