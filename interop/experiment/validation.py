"""Holds an experiment file against its schema, and words the first mistake in it."""

from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from interop.base.errors import InputError
from interop.experiment.schema import TABLES, Settings
from interop.text.names import nearest, quoted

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


def validated(values: dict[str, Any], path: Path) -> Settings:
    try:
        return Settings.model_validate(values)
    except ValidationError as errors:
        first = min(errors.errors(), key=lambda error: error["type"] != "extra_forbidden")
    raise InputError(f"{path}: {_message(first, values)}")


def _message(error: ErrorDetails, values: dict[str, Any]) -> str:
    match error["loc"]:
        case ("layers", int(index), str(key), *_):
            table, place, values = "layers", f" in layer {index + 1}", values["layers"][index]
        case (str(table), str(key), *_):
            place, values = f" in [{table}]", values[table]
        case location:
            table, place, key = "", "", str(location[0])
    if error["type"] == "extra_forbidden":
        return f"unknown key {quoted(key)}{place}; {_advice(key, table)}"
    if error["type"] == "value_error":
        return f"`{key}`{place} {error['ctx']['error']}"
    field, value = TABLES[table].model_fields[key], values[key]
    message = f"`{key}`{place} must be {field.description}, not {_shown(value)}"
    misspelt = error["type"] == "literal_error" and isinstance(value, str)
    if misspelt and (close := nearest(value, get_args(field.annotation))):
        return f"{message}; did you mean {quoted(close)}?"
    return message


def _shown(value: object) -> str:
    if isinstance(value, str):
        return f"the text {quoted(value)}"
    if isinstance(value, list | dict):
        return "a table" if isinstance(value, dict) else "this list"
    if isinstance(value, int) and abs(value) > 2**64:
        return "a number this large"
    return str(value).lower()


def _advice(key: str, table: str) -> str:
    """Names the nearest key, and its table if that is another one."""
    homes = {known: home for home in (*TABLES, table) for known in TABLES[home].model_fields}
    close = _OTHER_NAMES.get(key.lower()) or nearest(key, homes)
    if close is None or (close == "kind" and homes[close] != table):
        return f"the keys here are {', '.join(TABLES[table].model_fields)}"
    home = homes[close]
    places = {"": "at the top, before any table", "layers": "in [[layers]]"}
    place = places.get(home, f"in [{home}]")
    if close == key:
        return f"it belongs {place}"
    return f"did you mean {quoted(close)}{'' if home == table else ' ' + place}?"
