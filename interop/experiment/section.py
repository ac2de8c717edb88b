"""One table of an experiment file, read key by key with each value's type and range checked."""

from collections.abc import Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np

from interop.errors import InputError
from interop.text.names import nearest, quoted

Choice = TypeVar("Choice", bound=str)

KEYS = {
    "": ("seed", "iterations", "data", "layers", "init", "loss", "optimizer"),
    "data": ("csv", "targets", "features", "standardize", "batch_size"),
    "layers": ("units", "activation"),
    "init": ("kind", "stddev"),
    "loss": ("kind",),
    "optimizer": ("kind", "learning_rate", "beta_1", "beta_2", "epsilon"),
}
# What Keras and PyTorch call a key, where spelling alone would not lead to ours.
_OTHER_NAMES = {
    "lr": "learning_rate",
    "eps": "epsilon",
    "epochs": "iterations",
    "steps": "iterations",
    "type": "kind",
    "name": "kind",
    "path": "csv",
    "file": "csv",
    "label": "targets",
    "labels": "targets",
}
_FLOAT32 = np.finfo(np.float32)


class Section:
    def __init__(self, source: str, values: dict[str, Any], name: str = "", title: str = ""):
        self._source, self._values, self._title = source, values, title
        for key in values:
            if key not in KEYS[name]:
                advice = _advice(key, name)
                raise InputError(f"{source}: unknown key {quoted(key)}{title}; {advice}")

    def refuse(self, key: str, problem: str) -> NoReturn:
        raise InputError(f"{self._source}: `{key}`{self._title} {problem}")

    def forbid(self, keys: Sequence[str], kind: str) -> None:
        for key in keys:
            if key in self._values:
                self.refuse(key, f"does not apply to {kind}; remove it")

    def section(self, key: str) -> "Section":
        values = self._values.get(key, {})
        if not isinstance(values, dict):
            self._expected(key, f"a table, written [{key}] with `{KEYS[key][0]} = ...` under it")
        return Section(self._source, values, key, f" in [{key}]")

    def layers(self) -> list["Section"]:
        """Empty if the file gives none."""
        tables = self._values.get("layers")
        if tables is None:
            return []
        if not (isinstance(tables, list) and tables and all(type(it) is dict for it in tables)):
            self._expected("layers", "one or more tables, each written [[layers]]")
        return [
            Section(self._source, values, "layers", f" in layer {number}")
            for number, values in enumerate(tables, 1)
        ]

    def integer(self, key: str, low: int, high: int) -> int | None:
        value = self._values.get(key)
        if isinstance(value, float) and value.is_integer():  # 1e4
            value = int(value)
        if value is not None and not (type(value) is int and low <= value <= high):
            self._expected(key, f"a whole number from {low:,} to {high:,}")
        return value

    def positive(self, key: str, default: float) -> float:
        value = self._values.get(key, default)
        if type(value) not in (int, float) or not value > 0:
            self._expected(key, "a number above 0")
        if not float(_FLOAT32.tiny) <= value <= float(_FLOAT32.max):
            self._expected(key, "within the range of float32")
        return float(value)

    def fraction(self, key: str, default: float) -> float:
        value = self._values.get(key, default)
        if type(value) not in (int, float) or not (0 <= value < 1 and np.float32(value) < 1):
            self._expected(key, "a number from 0 to below 1, in float32")
        return float(value)

    def flag(self, key: str) -> bool:
        value = self._values.get(key, False)
        if not isinstance(value, bool):
            self._expected(key, "true or false")
        return value

    def path(self, key: str) -> str | None:
        value = self._values.get(key)
        if value is not None and not (isinstance(value, str) and value):
            self._expected(key, "a path in quotes")
        if value and min(value) < " ":  # "data\train.csv" holds a tab
            self._expected(key, "a path with / between folders")
        return value

    def names(self, key: str) -> list[str] | None:
        value = self._values.get(key)
        names = [value] if isinstance(value, str) else value
        if value is not None and not (
            isinstance(names, list) and names and all(type(it) is str and it for it in names)
        ):
            self._expected(key, 'a list of column names, such as ["width", "height"]')
        return names

    def choice(self, key: str, choices: Sequence[Choice], default: Choice) -> Choice:
        value = self._values.get(key, default)
        if value not in choices:
            close = nearest(value, choices) if isinstance(value, str) else None
            advice = f"; did you mean {quoted(close)}?" if close else ""
            self._expected(key, f"one of {', '.join(choices)}", advice)
        return value

    def _expected(self, key: str, what: str, advice: str = "") -> NoReturn:
        self.refuse(key, f"must be {what}, not {_shown(self._values[key])}{advice}")


def _shown(value: object) -> str:
    if isinstance(value, str):
        return f"the text {quoted(value)}"
    if isinstance(value, list | dict):
        return "a table" if isinstance(value, dict) else "this list"
    if isinstance(value, int) and abs(value) > 2**64:
        return "a number this large"
    return str(value).lower()


def _advice(key: str, section: str) -> str:
    """Names the nearest key, and its table if that is another one."""
    homes = {known: home for home in (*KEYS, section) for known in KEYS[home]}
    close = _OTHER_NAMES.get(key.lower()) or nearest(key, homes)
    if close is None or (close == "kind" and homes[close] != section):
        return f"the keys here are {', '.join(KEYS[section])}"
    home = homes[close]
    place = {"": "at the top, before any table", "layers": "in [[layers]]"}.get(
        home, f"in [{home}]"
    )
    if close == key:
        return f"it belongs {place}"
    return f"did you mean {quoted(close)}{'' if home == section else ' ' + place}?"
