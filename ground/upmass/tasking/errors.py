"""How a call can fail. What matters to the caller is whether it may have taken effect."""

from upmass.core.errors import OutageError, ServiceError


class Unconfirmed(OutageError):
    """A POST may or may not have taken effect. List and match before sending it again."""


class Unreachable(OutageError):
    """The service stayed down or busy through every retry. A POST that ends so had no effect."""


class Unauthorized(ServiceError):
    """401 or 403. Not a `Refused`, so that a caller trying slot after slot stops here."""


class Refused(ServiceError):
    """Any other 4xx: the service understood the call, and it had no effect."""

    def __init__(self, message: str, hint: str = "", status: int = 400) -> None:
        super().__init__(message, hint)
        self.status = status
