"""Splitting a goal into the requests that it makes, by punctuation and a few English and Chinese words."""

import re

# How a new request starts: with one of these words, or with any word before an object ("expedite my...").
# "Black and white" has neither after its "and".
_OPENERS = """
    what when where which who why how whether is are was were do does did can could will would should has have
    isn't don't didn't i we my please let tell show give send find look check get cancel change update reset
    add remove delete create make remind call play turn set help explain renew confirm sign log
"""
_OBJECT = r"(?:the|an?|my|me|our|us|your|it|them|this|that|these|those|order)\b|[^ ]{0,20}[\d#]"
_START = rf"(?:{'|'.join(_OPENERS.split())})\b|[a-z]+ (?:{_OBJECT})"
_BOUNDARY = re.compile(
    rf"""
      (?<=[?!;]) \s | (?<=[？！；。]) | \n
    | (?<=\.) (?<!\b\w\.) (?<!\b(?:mr|ms|dr|st|no|vs)\.) (?<!\b(?:mrs|etc)\.) \s
    | ,? \s (?: and \s (?:also|then) | as \s well \s as ) ,? \s
    | , \s (?: also | then | plus ) ,? \s
    | ,? \s (?: and | but | also | then | plus | & ) \s (?=(?-x:{_START}))
    | ,? \s and \s (?= (?:an?|the|our|your) \s )
    | , \s (?!please|i\b|my\b) (?=(?-x:{_START}))
    | ，? (?: 另外 | 还有 | 然后 | 并且 | 顺便 | 以及 )
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LEAD_IN = re.compile(
    r"^(?:(?:and|also|then|plus|oh|finally)\b[, ]*|(?:[-*•]|\d+[.)])(?: |$))+", re.IGNORECASE
)
_COURTESY = re.compile(
    r"(?:\W|\b(?:hi|hello|hey|there|dear|team|good (?:morning|afternoon|evening)|please|thanks?|you|so much"
    r"|very much|a lot|in advance|many|cheers|(?:best |kind )?regards|ok|okay|sorry|excuse me)\b"
    r"|你好|您好|谢谢)*+",
    re.IGNORECASE,
)
_ASKS = re.compile(
    r"[?？吗]|请|帮我|我要|\b(?:please|(?:i|we)(?:'d| would| also| really| just)* (?:want|need|like))\b"
    rf"|^(?!(?:i|we|my|it|this|that|these|the|they|he|she|in|on|at|for|if|after)\b)(?:{_START})",
    re.IGNORECASE,
)
_SETS_THE_SCENE = re.compile(r"(?:if|after|before|while|in|on|at|for)\b[^.!]*$", re.IGNORECASE)
_VAGUE_WORDS = """
    what what's why how is am do does don't can can't could would should i i'm i'd you me it this that to with
    about for please help tell know let want need like now happened going go ahead on have a no not sure idea
    think understand wondering try question possible check out
"""
_VAGUE = re.compile(rf"(?:\W|\b(?:{'|'.join(_VAGUE_WORDS.split())})(?![\w']))*+", re.IGNORECASE)


def split_requests(goal: str) -> list[str]:
    """The goal's sentences and clauses that may each ask for something, in order, without greetings.

    It errs towards splitting: a part may turn out to be only a detail of its neighbour.
    """
    text = "\n".join(" ".join(line.split()) for line in goal.replace("’", "'").splitlines())
    parts = (_LEAD_IN.sub("", part.strip(" ,;，；")) for part in _BOUNDARY.split(text))
    return [part for part in parts if not is_courtesy(part)] or [goal.strip()]


def is_one_request(goal: str) -> bool:
    """Whether all its parts but one only lead in ("if I go to Peru") or trail off ("can you help me?")."""
    parts = split_requests(goal)
    return sum(not is_vague(part) and (asks(part) or not _SETS_THE_SCENE.match(part)) for part in parts) <= 1


def asks(text: str) -> bool:
    """Whether the text is put as a question, a wish or an order, and not as a statement."""
    return _ASKS.search(text) is not None


def is_vague(text: str) -> bool:
    """Whether the text means nothing by itself, as "can you help me with this?" does."""
    return _VAGUE.fullmatch(text) is not None


def is_courtesy(text: str) -> bool:
    """Whether the text only greets or thanks."""
    return _COURTESY.fullmatch(text) is not None
