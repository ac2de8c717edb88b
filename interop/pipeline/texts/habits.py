"""One way in which the two tokenizers differ. A cause may have several."""

from dataclasses import dataclass

from interop.pipeline.texts.edits import Edit

SPECIAL_TOKENS = "special-tokens-differ"
VOCABULARY = "vocabulary-differs"
TRUNCATION = "truncation-differs"


@dataclass(frozen=True)
class Habit:
    cause: str
    says: str
    """What each side does."""
    fix: str = ""
    input: str | None = None
    """The one that it shows in, if that is not the ids."""
    may_follow: bool = False
    """Whether any other fault would bring it about."""


UNKNOWN = Habit("unknown", "the tokens differ, and no known fault gives the port's")


def habit_of(edit: Edit, *, in_port: bool) -> Habit:
    verb, _, rest = edit.action.partition(" ")
    does = f"{'applies' if verb == 'apply' else verb + 's'} {rest}"
    if in_port:
        return Habit(edit.cause, f"the port {does}, and Python does not", f"do not {edit.action}")
    return Habit(edit.cause, f"Python {does}, and the port does not", fix=edit.action)
