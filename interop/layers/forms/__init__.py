"""Right ways to compute a span that round otherwise than the reference's own operators do.

Each is a list of nodes that give the same exact values, and have that rounding too.
"""
