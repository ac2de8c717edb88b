"""A share as a percentage."""


def percent(part: float, digits: int = 3) -> str:
    """To `digits` significant digits, with no exponent. Only none is 0%, and only all is 100%."""
    if part == float("inf"):  # Of nothing.
        return "far over 100%"
    if 0 < part < 0.001:
        return "<0.1%"
    rounded = float(f"{100 * part:.{digits}g}")
    if part < 1 and rounded == 100:
        return f">{100 - 100 / 10**digits:g}%"
    return f"{rounded:g}%" if rounded < 100 else f"{100 * part:,.0f}%"
