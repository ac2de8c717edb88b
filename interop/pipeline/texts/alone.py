"""A row's inputs from a port that had only one of its faults, to measure that one's effect."""

from interop.base.arrays import Tensors
from interop.pipeline.rows import Row
from interop.pipeline.texts.alignment import Stretch
from interop.pipeline.texts.diagnosis import Diagnosis, Reading
from interop.pipeline.texts.edits import words_of
from interop.pipeline.texts.habits import SPECIAL_TOKENS, TRUNCATION, VOCABULARY, Habit
from interop.pipeline.texts.layout import Ids
from interop.pipeline.texts.pairs import PADDING
from interop.pipeline.texts.reference import Frame, Reference


def alone(
    cause: str, diagnosis: Diagnosis, in_words: dict[Stretch, set[Habit]], row: Row
) -> Tensors:
    reading, reference = diagnosis.read(row), diagnosis.pieces.reference
    pair, frame = reading.pair, reference.frame
    if cause == PADDING:
        return reference.layout.inputs(pair.expected.ids, row.expected, padded_as=pair.actual)
    if not reading.stretches and any(habit.cause == cause for habit in reading.habits):
        return reference.layout.inputs(pair.actual.ids, row.expected)
    if cause == TRUNCATION:
        body = _as_far_as_kept(reading, reference)
        has_start, has_end = diagnosis.frame.ends_in(diagnosis.unshifted(pair))
        frame = Frame(frame.start if has_start else (), frame.end if has_end else ())
    elif cause == VOCABULARY and (shift := diagnosis.shift):
        body = frame.inside(pair.expected.ids)
        body = tuple(one + shift.by if one > shift.highest_same else one for one in body)
    else:
        stretches = [
            stretch
            for stretch in reading.stretches
            if any(habit.cause == cause for habit in in_words.get(stretch, ()))
        ]
        body = _with_only(stretches, pair.text, reference)
        frame = diagnosis.frame if cause == SPECIAL_TOKENS else frame
    return reference.layout.inputs(frame.start + body + frame.end, row.expected)


def _as_far_as_kept(reading: Reading, reference: Reference) -> Ids:
    """The reference's ids for the words that the port has not cut off."""
    ids: list[int] = []
    for stretch in reading.stretches:
        ids += stretch.actual if stretch.agrees else reference.words(stretch.words)
    return tuple(ids)


def _with_only(stretches: list[Stretch], text: str, reference: Reference) -> Ids:
    """The reference's ids, with the port's for these stretches."""
    spelled = {"".join(word.text for word in one.words): one.actual for one in stretches}
    counts = sorted({len(words_of(part)) for part in spelled}, reverse=True)
    words, ids, index = words_of(text), list[int](), 0
    while index < len(words):
        for count in counts:
            part = "".join(word.text for word in words[index : index + count])
            if part in spelled:
                ids += spelled[part]
                index += count
                break
        else:
            ids += reference.words([words[index]])
            index += 1
    if reference.limit is None:
        return tuple(ids)
    room = reference.limit.length - len(reference.frame.ids)
    return tuple(ids[:room] if reference.limit.keeps_start else ids[-room:])
