"""What a check has to say, as an id and its facts. `report/` has the sentence for each id."""

from copy import copy
from dataclasses import dataclass
from typing import Any, Literal, Self

Scope = Literal["inference", "reference"]


@dataclass
class Remark:
    id: str
    facts: dict[str, Any]
    scope: Scope | None
    """Where a verdict sums up two checks, and this is of the second."""

    def __init__(self, id: str, /, **facts: Any) -> None:
        self.id, self.facts, self.scope = id, facts, None

    def within(self, scope: Scope) -> Self:
        scoped = copy(self)
        scoped.scope = scope
        return scoped


class Agreement(Remark):
    """What agrees, in a run that passes."""


class Difference(Remark):
    """Where a run diverged."""


class Doubt(Remark):
    """Why a run in which nothing failed still cannot be called right. Its id is public."""


class Unchecked(Remark):
    """Something that was not checked."""


class Caution(Remark):
    """A warning, which does not change the outcome."""


class Note(Remark):
    """It explains the result, as a hint does, or what was read from a log."""


class Effect(Remark):
    """How far a fault moves the program's answers."""


Reason = Agreement | Difference | Doubt
