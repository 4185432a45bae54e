"""Finding a policy's phrases, such as `reservation * cancelled`, in what somebody wrote."""

import re
import unicodedata
from functools import lru_cache

# Scripts in which no space parts a word from what is beside it: Thai, Lao, Tibetan, Burmese, Khmer and East Asia's.
UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3005-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
LONGEST_GAP = 60  # characters that a `*` stands for

_WORD_EDGE = rf"[^\W{UNSPACED}]"


@lru_cache(maxsize=4096)
def pattern_of(phrase: str) -> re.Pattern[str]:
    """Whole words, in scripts that mark them. Each gap is tried once, so the time is in step with the text."""
    parts = []
    for part in f" {unicodedata.normalize('NFKC', phrase)} ".replace("\u2019", "'").split("*"):
        if words := " ".join(part.split()):
            before = f"(?<!{_WORD_EDGE})" if part[0].isspace() and re.match(_WORD_EDGE, words[0]) else ""
            after = f"(?!{_WORD_EDGE})" if part[-1].isspace() and re.match(_WORD_EDGE, words[-1]) else ""
            spellings = ({c, unicodedata.normalize("NFD", c), c.casefold()} for c in words)
            parts.append(
                before + "".join(f"(?:{'|'.join(map(re.escape, sorted(each)))})" for each in spellings) + after
            )
    first, *rest = [*parts[:-1], f"(?P<last>{parts[-1]})"]
    gap = rf"(?:[^.!?\n。।؟]|\.(?=\w)){{0,{LONGEST_GAP}}}?"
    return re.compile(first + "".join(f"(?>{gap}{part})" for part in rest), re.IGNORECASE)
