"""Run ids, and the names of the files that a run sends down.

A run id is the job's slug, a hyphen and eight random hex digits. Each file's name begins with it, and
Spire adds a time stamp when it delivers the file.
"""

import re
import secrets
import unicodedata
from datetime import UTC, datetime

SHORT_RUN_ID = re.compile(r"[0-9a-f]{8}")
RUN_ID = re.compile(rf"[a-z0-9-]+-{SHORT_RUN_ID.pattern}")

RESULT = ".result.json"
LOG = ".log"
CAPTURE_LOG = ".capture.log"
TEMPORARY = ".tmp"

_STAMP = r"(\d{8}T\d{6}Z)"
# Spire's example listings show the time stamp before the name, but its text says that it comes after, so both
# are accepted.
_IN_FRONT = re.compile(rf"^{_STAMP}_")
_APPENDED = re.compile(rf"[-_.]{_STAMP}(?=(?:\.[^\W\d_](?:\w|[^\0-\x7f])*)*$)")
_LEADING_RUN_ID = re.compile(rf"{RUN_ID.pattern}(?=[._])")


def slug(job_name: str) -> str:
    """A job's name as it stands in run ids: lower-case ASCII letters, digits and hyphens."""
    plain = unicodedata.normalize("NFKD", job_name).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9]+", "-", plain)[:32].strip("-") or "job"


def new_run_id(job_name: str) -> str:
    return f"{slug(job_name)}-{secrets.token_hex(4)}"


def job_of(run_id: str) -> str:
    """The slug of the run's job."""
    return run_id.rpartition("-")[0]


def unstamped(name: str) -> str:
    """The name that the file had in /outbox."""
    stamp = _IN_FRONT.search(name) or _APPENDED.search(name)
    return name[: stamp.start()] + name[stamp.end() :] if stamp else name


def delivery_time(name: str) -> datetime | None:
    stamp = _IN_FRONT.search(name) or _APPENDED.search(name)
    try:
        return datetime.fromisoformat(stamp[1]).astimezone(UTC) if stamp else None
    except ValueError:  # the digits are not a valid date
        return None


def run_of(name: str) -> str | None:
    """The id of the run that sent a file of this name."""
    found = _LEADING_RUN_ID.match(unstamped(name))
    return found[0] if found else None


def belongs_to(name: str, run_id: str) -> bool:
    return unstamped(name).startswith((f"{run_id}.", f"{run_id}_"))
