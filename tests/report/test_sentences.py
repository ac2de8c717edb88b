"""Many remarks arise only in rare runs, so their ids and facts are checked in the source."""

import ast
import inspect
import re
from pathlib import Path

import interop
from interop.report.wording import SENTENCES

TABLES = {kind.__name__: table for kind, table in SENTENCES.items()}


def remarks_in_the_source():
    """The kind and id of each, and the names of its facts. A None stands for `**facts`."""
    for path in Path(interop.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            match node:
                case ast.Call(ast.Name(kind), [ast.Constant(id)], facts) if kind in TABLES:
                    yield kind, id, {fact.arg for fact in facts}


def test_every_remark_has_a_sentence_that_takes_its_facts():
    unused = {(kind, id) for kind, table in TABLES.items() for id in table}
    for kind, id, facts in remarks_in_the_source():
        sentence = TABLES[kind][id]
        unused.discard((kind, id))
        if isinstance(sentence, str):
            assert set(re.findall(r"{(\w+)", sentence)) == facts, id
        elif None not in facts:
            inspect.signature(sentence).bind(**dict.fromkeys(facts))
    assert not unused
