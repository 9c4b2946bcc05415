"""The HTTP layer in front of the twin's bucket, which injects S3's faults."""

from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIEnvironment
from xml.sax.saxutils import escape

from werkzeug import Request, Response

from upmass.twin.bucket import SimulatedBucket
from upmass.twin.faults import Denied, S3Dropped, S3Error
from upmass.twin.loopback import hang_up
from upmass.twin.simulation import Simulation


def _error(status: int, code: str) -> Response:
    body = f"<Error><Code>{escape(code)}</Code><Message>The twin injected this fault.</Message></Error>"
    return Response(body, status, mimetype="application/xml")


class S3Gateway:
    """The WSGI application in front of `SimulatedBucket`."""

    def __init__(self, simulation: Simulation, bucket: SimulatedBucket) -> None:
        self._simulation = simulation
        self._bucket = bucket

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        request = Request(environ, shallow=True)
        key = request.path[1:].partition("/")[2]
        if request.method == "GET" and not key:
            fault = self._simulation.faults.for_s3("LIST", request.args.get("prefix", ""))
        else:
            fault = self._simulation.faults.for_s3(request.method, key)
        match fault:
            case S3Error(status, code):
                return _error(status, code)(environ, start_response)
            case S3Dropped(midway=False):
                hang_up(environ)
                return Response()(environ, start_response)
            case S3Dropped():
                # The headers promise the whole body, and the server closes the connection after half of it.
                whole = Response.from_app(self._bucket.serve, environ, buffered=True)
                body = whole.get_data()
                if not body:
                    # A write has taken effect, and its reply is lost.
                    hang_up(environ)
                start_response(whole.status, whole.headers.to_wsgi_list())
                return [body[: len(body) // 2]]
        for file in self._simulation.history.files:
            if isinstance(file.fault, Denied) and key in file.keys and request.method in ("GET", "HEAD"):
                return _error(403, file.fault.code)(environ, start_response)
        return self._bucket.serve(environ, start_response)
