"""The words of a conversation that fit on a first screen: what the customer said, the last quote, and the answer.

Nothing is reworded. Sentences are left out only when there is no room, and each gap is marked.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from typing import NamedTuple

from approvals.models import Message, Speaker
from approvals.replies.amounts import amounts_in
from console.review.sentences import sentences_in

# Room is counted in characters, of which a line has about 75.
ROOM = 2350
EACH_CAPTION = 80
EACH_NOTICE = 220  # above the excerpt, of which up to five are allowed for
AGENTS_SHARE = 0.35  # what the agent's words keep, however much the customer said
EACH_MESSAGE = 60  # what its last, short line wastes
EACH_LINE = 45  # what a line of a list wastes, if it is not run together with the next
TERSE = 300  # a message that is shorter may only point at an earlier one
QUOTE_WITHIN = 10  # of the agent's latest messages

_SAID = "The customer said"
_ID = re.compile(r"(?=.*\d)\w{5,}")
_WORD = re.compile(r"\w{3,}")
# In other languages, figures and the action's own words decide alone.
_WISH = re.compile(
    r"\b(?:want|need|like to|prefer|rather|instead|actually|only|unless|must|keep|same|but|no|not|never|wait"
    r"|\w+n['’]t|\w{3,}est|under|before|after|because|reason)\b",
    re.IGNORECASE,
)
# A condition that the customer cannot check from the agent's summary, with the words that it governs.
_CONDITION = re.compile(
    r"\b(?:(?:second |third |next )?(?:cheap|small|larg|bigg|fast|quick|earli|lat|low|high|short|near)(?:est|er)"
    r"|only|unless|must|at (?:most|least)|(?:no|not) more than|less than)\b(?: "
    r"(?!(?:and|or|but|the|an?|you|i|my|that|which|is|to|for|of)\b)[^\W\d]+(?![\w-])){0,2}",
    re.IGNORECASE,
)


class Piece(NamedTuple):
    text: str = ""
    is_amount: bool = False
    is_condition: bool = False
    is_gap: bool = False
    starts_a_line: bool = False


_GAP = Piece(is_gap=True)


class Passage(NamedTuple):
    caption: str
    is_customers: bool
    messages: list[list[Piece]]
    keeps_its_lines: bool

    @property
    def has_conditions(self) -> bool:
        return any(piece.is_condition for pieces in self.messages for piece in pieces)


@dataclass(eq=False)
class _Sentence:
    place: int  # of its message
    text: str
    starts_a_line: bool
    is_shown: bool = False


def excerpt(messages: Sequence[Message], action: str, notices: int = 0) -> list[Passage]:
    """In the order in which it was said. `action` is how the page words the action."""
    words = _words(action)
    captions = _captions(messages, words)
    sentences = {place: [_Sentence(place, *each) for each in sentences_in(messages[place].text)] for place in captions}
    customers = [each for place in captions if _is_customers(messages[place]) for each in sentences[place]]
    agents = [each for place in captions if not _is_customers(messages[place]) for each in sentences[place]]
    exchanges = {place for place, caption in captions.items() if caption != _SAID} | set(list(captions)[-1:])
    room = ROOM - EACH_NOTICE * min(notices, 5) - EACH_CAPTION * len(exchanges)
    reserved = min(int(room * AGENTS_SHARE), sum(len(each.text) + 3 for each in agents) + 2 * EACH_MESSAGE)
    used = _show(_customers_best_first(customers, words), room - reserved, exchanges)
    used += _show(_agents_best_first(agents, words), room - used, exchanges)
    has_room_for_lines = used + EACH_LINE * sum(each.starts_a_line for each in (*customers, *agents)) <= room
    passages = []
    for caption, group in groupby(captions, captions.__getitem__):
        places, shown = list(group), list[list[Piece]]()
        for pieces in (list(_pieces(sentences[place], _is_customers(messages[place]))) for place in places):
            # A message that is left out whole is a gap in its neighbour.
            if shown and [_GAP] in (pieces, shown[-1]):
                shown[-1] += pieces[1:] if shown[-1][-1:] == pieces[:1] else pieces
            else:
                shown.append(pieces)
        passages.append(Passage(caption, _is_customers(messages[places[0]]), shown, has_room_for_lines))
    return passages


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.casefold()))


def _is_customers(message: Message) -> bool:
    return message.speaker == Speaker.CUSTOMER


def _captions(messages: Sequence[Message], words: set[str]) -> dict[int, str]:
    """By place: all of the customer's, the last quote, and what the customer last answered.

    With no quote and a terse question, also the message that says most about the action.
    """
    captions = {place: _SAID for place, each in enumerate(messages) if _is_customers(each)}
    others = [place for place in reversed(range(len(messages))) if place not in captions]
    last_word = max(captions, default=len(messages))
    answered = next((place for place in others if place < last_word), None)
    quotes = (place for place in others[:QUOTE_WITHIN] if any(amounts_in(messages[place].text)))
    quote = next(quotes, None)
    chosen = [place for place in (answered, quote) if place is not None]
    if quote is None and answered is not None and len(messages[answered].text) < TERSE:
        chosen.append(max(others[:QUOTE_WITHIN], key=lambda place: len(words & _words(messages[place].text))))
    for place in chosen:
        who = "The agent" if messages[place].speaker == Speaker.AGENT else "A member of staff"
        captions[place] = f"{who}'s last quote" if place == quote else f"{who} said"
        if place + 1 < len(messages) and _is_customers(messages[place + 1]):
            captions[place + 1] = "The customer answered"
    return dict(sorted(captions.items()))


def _bearing(sentence: _Sentence, words: set[str]) -> int:
    """Most for one that names an id of the action's, such as its order or its flight."""
    shared = words & _words(sentence.text)
    return min(len(shared), 3) + any(map(str.isdigit, sentence.text)) + 3 * any(map(_ID.fullmatch, shared))


def _customers_best_first(sentences: list[_Sentence], words: set[str]) -> list[_Sentence]:
    """The last word, then wishes. Of equals, those nearest either end: people open with what they want."""
    last_time = {each.text: each for each in sentences}
    last = sentences[-1].place if sentences else 0
    answer = set(islice((each for each in sentences if each.place == last), 3))

    def rank(each: _Sentence) -> tuple[bool, bool, int, int]:
        worth = _bearing(each, words) + 2 * min(len(_WISH.findall(each.text)), 2)
        return each not in answer, last_time[each.text] is not each, -worth, min(each.place, last - each.place)

    return sorted(sentences, key=rank)


def _agents_best_first(sentences: list[_Sentence], words: set[str]) -> list[_Sentence]:
    """Of equals, the later: a total follows its parts."""
    return sorted(sentences, key=lambda each: _bearing(each, words) + 3 * any(amounts_in(each.text)))[::-1]


def _show(best_first: list[_Sentence], room: int, exchanges: set[int]) -> int:
    """Returns the room that it took. Each of the `exchanges` gets a sentence, so that no answer loses its question."""
    used, begun = 0, set[int]()
    assured = {each.place: each for each in reversed(best_first) if each.place in exchanges}.values()
    for each in dict.fromkeys([*assured, *best_first]):
        size = len(each.text) + 3 + EACH_MESSAGE * (each.place not in begun)
        if each in assured or used + size <= room:
            each.is_shown, used = True, used + size
            begun.add(each.place)
    return used


def _pieces(sentences: list[_Sentence], is_customers: bool) -> Iterator[Piece]:
    for is_shown, run in groupby(sentences, lambda each: each.is_shown):
        if not is_shown:
            yield _GAP
            continue
        for number, each in enumerate(run):
            text, done = f"{each.text} ", 0
            if number and each.starts_a_line:
                yield Piece(starts_a_line=True)
            marks = [(amount.start, amount.end, True) for amount in amounts_in(text)]
            marks += [(*found.span(), False) for found in _CONDITION.finditer(text) if is_customers]
            for start, end, is_amount in sorted(marks):
                if (start := max(start, done)) < end:
                    yield Piece(text[done:start])
                    yield Piece(text[start:end], is_amount=is_amount, is_condition=not is_amount)
                    done = end
            yield Piece(text[done:])
