"""The errors of a request. The server sends each to the job as text, and never raises it further."""

# The CUDA driver's error codes.
INVALID_VALUE = 1
OUT_OF_MEMORY = 2
NO_BINARY = 209
NOT_FOUND = 500
ILLEGAL_ADDRESS = 700
LAUNCH_OUT_OF_RESOURCES = 701
ASSERT = 710
NOT_SUPPORTED = 801


class JobFault(Exception):
    """A bug in the job that would also be one in orbit. `code` is the CUDA driver's error for it."""

    def __init__(self, message: str, code: int = INVALID_VALUE) -> None:
        super().__init__(message)
        self.code = code


class SilentFault(JobFault):
    """A bug such as a race, after which a GPU would carry on with wrong values and report nothing."""


class UnsupportedFeature(Exception):
    """The job needs something that the emulator cannot run, so the verdict is unknown."""
