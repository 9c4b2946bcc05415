"""The client's errors, which tell the caller whether the request may have taken effect."""

from upmass.core.errors import OutageError, ServiceError


class Unconfirmed(OutageError):
    """A POST may or may not have taken effect. List the windows or uploads before repeating it."""


class Unreachable(OutageError):
    """The service stayed down or busy through every retry. If the request was a POST, it had no effect."""


class Unauthorized(ServiceError):
    """The service rejected the token, with HTTP 401 or 403.

    This is not a `Refused`, so a caller that tries one slot after another stops at once.
    """


class Refused(ServiceError):
    """The service rejected the request with a 4xx reply other than 401, 403 or 429. It had no effect.

    Attributes:
        status: The HTTP status.
        after_doubt: An earlier try of the same request may have taken effect, and so be the cause.
    """

    def __init__(self, message: str, hint: str = "", status: int = 400) -> None:
        super().__init__(message, hint)
        self.status = status
        self.after_doubt = False
