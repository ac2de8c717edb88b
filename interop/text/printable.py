"""Text from users, made safe and short enough to show."""

import unicodedata

# Controls, invisible formatting (which can reverse a line), surrogates and line separators.
_UNPRINTABLE = {"Cc", "Cf", "Cs", "Zl", "Zp"}


def printable(text: str) -> str:
    """`text` on one line, with whatever could steer a terminal written as an escape."""
    if text.isprintable():
        return text
    return "".join(escaped(c) if unicodedata.category(c) in _UNPRINTABLE else c for c in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def escaped(character: str) -> str:
    return character.encode("unicode_escape").decode()


def shortened(text: str, length: int) -> str:
    """`text` without its middle, if it is too long: names tend to differ at their ends."""
    if len(text) <= length:
        return text
    head = (length - 3) // 2
    return f"{text[:head]}...{text[head + 3 - length :]}"
