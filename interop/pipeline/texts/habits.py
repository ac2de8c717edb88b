"""One way in which the two tokenizers differ. A cause may have several."""

from dataclasses import dataclass

from interop.pipeline.texts.edits import SPLITTING, Edit

SPECIAL_TOKENS = "special-tokens-differ"
VOCABULARY = "vocabulary-differs"
TRUNCATION = "truncation-differs"


@dataclass(frozen=True)
class Habit:
    cause: str
    says: str
    """What each side does."""
    fix: str = ""
    in_short: str = ""
    """For a list of several."""
    input: str | None = None
    """The one that it shows in, if that is not the ids."""
    may_follow: bool = False
    """Whether any other fault would bring it about."""


UNKNOWN = Habit("unknown", "the tokens differ, and no known fault gives the port's")
REORDERED = Habit("unknown", "the port has Python's tokens in another order")
OTHER_TEXT = Habit(
    "unknown",
    "the port has the tokens of another of the run's texts",
    fix="record the sources in the order of the rows",
)
OTHER_VOCABULARY = Habit(
    VOCABULARY,
    "the port has other ids for the same words throughout",
    fix="load the vocabulary that belongs to this model",
)
OTHER_PIECES = Habit(
    VOCABULARY,
    "the port has other pieces or ids than Python for some words",
    fix="compare the two vocabularies, their merges and their unknown tokens",
)
OTHER_SPLITS = Habit(
    SPLITTING,
    "the port splits the same characters at other places than Python",
    fix="split with Python's pattern before looking pieces up",
)
SPECIAL_AS_TEXT = Habit(
    SPECIAL_TOKENS,
    "Python reads a special token in the text as that token, and the port does not",
    fix="match special tokens before normalizing and splitting",
)
TEXT_AS_SPECIAL = Habit(
    SPECIAL_TOKENS,
    "the port finds a special token in the text, where Python sees plain text",
    fix="match only Python's special tokens, in their exact spelling",
)
NO_BYTES = Habit(
    VOCABULARY,
    "Python has pieces for the bytes of UTF-8, and the port has others for all that is not ASCII",
    fix="map each byte to its character before merging, as byte-level BPE does",
)


def habit_of(edit: Edit, *, in_port: bool) -> Habit:
    verb, _, rest = edit.action.partition(" ")
    does = f"{'applies' if verb == 'apply' else verb + 's'} {rest}"
    side, other = ("the port", "Python") if in_port else ("Python", "the port")
    return Habit(
        edit.cause,
        says=f"{side} {does}, and {other} does not",
        fix=f"do not {edit.action}" if in_port else edit.action,
        in_short=f"only {side} {does}",
    )
