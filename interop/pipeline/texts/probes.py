"""Hard texts for a tokenizer. Most are short and hold one kind of character, to isolate a fault."""

import json
import zlib
from itertools import chain

_BY_KIND = {
    "plain": (
        "",
        "a",
        "hello",
        "hello world",
        "the quick brown fox jumps over the lazy dog",
        "she said that the house by the river was very old",
        "tokenization of unbelievably uncharacteristic words",
        "qzxjv wkkpf",
        "see "
        + "abcdefghij" * 12
        + " here",  # WordPiece gives up on a word of over 100 characters.
    ),
    "case": (
        "Hello World",
        "the NASA report",
        "an iPhone in camelCase",
        "ПРИВЕТ Мир",
        "ΟΔΟΣ",
        "İzmir",
    ),
    "whitespace": (
        " ",
        " hello",
        "hello ",
        "one  two",
        "one     two",
        "note\nbook",
        "note\tbook",
        "note\rbook",
        "one\r\ntwo",
        "one\n\ntwo",
        "one \n two",
        "hello\n",
        "one\x0btwo\x0cthree",
        "one\x85two",
        "one\u00a0two",
        "one\u2003two\u2009three\u202ffour",
        "one\u2028two\u2029three",
        "one\u3000two",
    ),
    "invisible": (
        "note\x00book",
        "note\x07book\x7f",
        "note\u00adbook",
        "note\u200bbook",
        "\ufeffhello",
        "one\u200e two",
        "one \ufffd two",
        "one \ue000 two",
    ),
    "punctuation": (
        "hello, world!",
        "yes. no? well; so: end",
        "wait... what?!",
        "it's what we don't say, they'll see",
        "a well-known snake_case name",
        "say \"yes\" or 'no'",
        "(one) [two] {three}",
        "a/b\\c @d #e %f &g *h",
        "it’s “good” «here»",
        "one—two – three",
        "¿que? ¡si!",
    ),
    "symbols": (
        "it costs $5",
        "a+b=c",
        "x < y > z",
        "a|b ~c ^d `e`",
        "€ and £ and ¥",
        "20° © ± × →",
    ),
    "digits": ("7", "in 2024", "1234567890", "3.14 and 1,000", "mp3 b2b 4x4", "٣ and ३"),
    "accents": (
        "caf\u00e9",
        "cafe\u0301",
        "a na\u00efve se\u00f1or from z\u00fcrich",
        "a nai\u0308ve sen\u0303or from zu\u0308rich",
        "\u00c9cole",
        "vi\u1ec7t nam",
        "straße søren łodz",
    ),
    "compatibility": ("ｈｅｌｌｏ", "\ufb01ne o\ufb03ce", "x² and ½", "wait…", "ｶﾀｶﾅ", "𝐛𝐨𝐥𝐝"),
    "scripts": (
        "中文",
        "我们在北京学习",
        "one中two国three",
        "你好，世界。",
        "𠮷野家",
        "こんにちは",
        "東京でテレビ",
        "한국어",
        "안녕 하세요",
        "привет мир",
        "ελληνικα",
        "مرحبا بالعالم",
        "שלום",
        "नमस्ते दुनिया",
        "สวัสดี",
    ),
    "emoji": (
        "good 😀 day",
        "good😀day",
        "\u2764\ufe0f",
        "👍🏽",
        "👩\u200d💻",
        "🇫🇷",
    ),
    "special tokens": (
        "one [MASK] two",
        "[CLS] one [SEP] two",
        "one [UNK] two [PAD] three",
        "one [mask] two",
        "<s>one</s> two",
        "one <mask> two",
        "one <unk> two <pad> three",
        "one<|endoftext|>two",
        "<|im_start|>one<|im_end|>",
        "one ##ing two",
    ),
    "mixed": (
        "Dr. Müller paid $1,250.50 (about €1.100) on 2024-03-01.\nHe wasn't happy 😞",
        "see https://example.com/a?b=1&c=2 or write to name@example.com",
        "def add(a, b):\n    return a + b\n",
    ),
}
_WORDS = (
    "the of and to in is that it was for on are as with his they at be this from have or by one "
    "had not but what all were when we there can an your which their said if do will each about"
)


def files() -> dict[str, bytes]:
    return {"texts.json": json.dumps(texts(), indent=1).encode() + b"\n"}


def texts() -> list[str]:
    return [*chain(*_BY_KIND.values()), _long(words=600), _long(words=8300)]


def _long(words: int) -> str:
    """Plain words in an order that never repeats, so that it shows which part was kept."""
    choices = _WORDS.split()
    draws = (zlib.crc32(f"{words} {place}".encode()) for place in range(words))
    return " ".join(choices[draw % len(choices)] for draw in draws)
