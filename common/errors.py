class Refusal(Exception):
    """Something was asked that cannot be done. The message names the cause and is fit to show to whoever asked."""


class NotFound(Refusal):
    """It does not exist, or it is not theirs to see."""


class Forbidden(Refusal):
    """They can see it, but may not do this to it."""


class Conflict(Refusal):
    """Its present state does not allow this."""
