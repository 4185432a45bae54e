"""Why a call gave no result. The text of `Pending`, `Denied` and `BadArguments` is fit to hand to a model."""

from secondkey_client.records import Request


class SecondkeyError(Exception):
    pass


class _AboutRequest(SecondkeyError):
    def __init__(self, request: Request, text: str = "") -> None:
        super().__init__(request, text)  # both, so that it can be pickled
        self.request = request

    def __str__(self) -> str:
        return self.args[1] or self.request.for_model


class Pending(_AboutRequest):
    """There is no result yet. Make the same call again later."""


class Unconfirmed(Pending):
    """It was started, here or elsewhere, and may have happened. It will not be run again."""


class Denied(_AboutRequest):
    """It did not happen: it was blocked, rejected or cancelled, or it expired."""


class Failed(Denied):
    """It was allowed and tried, and is known not to have happened."""


class BadArguments(SecondkeyError):
    """The arguments cannot be proposed as they are, so no request was made."""


class TooManyTries(SecondkeyError):
    """The model keeps sending malformed arguments."""


class NoSubject(SecondkeyError):
    """The call was made outside `on_behalf_of`."""


class GateUnavailable(SecondkeyError):
    """No answer came, so no function ran here. The gate may still have taken the proposal: make the same call again."""


class ApiError(SecondkeyError):
    """A 4xx. With a 409, `request` is the request as it now is."""

    def __init__(self, status: int, detail: str, request: Request | None = None, retry_after: float = 0) -> None:
        super().__init__(status, detail, request, retry_after)
        self.status, self.detail, self.request, self.retry_after = status, detail, request, retry_after

    def __str__(self) -> str:
        return f"The gate answered {self.status}. {self.detail}"


class InvalidWebhook(SecondkeyError):
    pass


class NothingHappened(Exception):
    """Raise this in a guarded tool that is sure it had no effect. Any other exception is an unknown outcome."""
