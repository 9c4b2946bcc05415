"""The twin's HTTP layer: it checks the token, injects network faults, and serves /twin and /tle."""

import html
import json
import secrets
import threading
from collections.abc import Callable, Iterable
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from werkzeug import Request, Response
from werkzeug.exceptions import BadRequest, HTTPException, MethodNotAllowed, NotFound, Unauthorized

from upmass.core import times
from upmass.core.errors import InputError
from upmass.tasking import MAX_UPLOAD_BYTES, TWIN_HEADER
from upmass.twin.api import TaskingApi
from upmass.twin.faults import HtmlPage, LostReply, LostRequest, ServerError, Slow, Throttled
from upmass.twin.history import RequestRecord
from upmass.twin.loopback import hang_up
from upmass.twin.orbit import make_tle
from upmass.twin.simulation import Simulation


def _json(document: Any, status: int = 200) -> Response:
    return Response(json.dumps(document) + "\n", status, mimetype="application/json")


def _error(status: int, message: str) -> Response:
    return _json({"error": message}, status)


def _respond(work: Callable[[], Response]) -> Response:
    try:
        return work()
    except HTTPException as error:
        return _error(error.code or 500, error.description or error.name)
    except InputError as error:
        return _error(400, str(error))
    except Exception as error:  # the server logs nothing, so the reply carries the error
        return _error(500, f"{type(error).__name__}: {error}")


class Gateway:
    """The WSGI application in front of `TaskingApi`."""

    def __init__(self, simulation: Simulation, token: str) -> None:
        self._simulation = simulation
        self._endpoints = TaskingApi(simulation).endpoints
        self._authorization = f"Bearer {token}".encode()
        self._closing = threading.Event()
        self._quiet = threading.Condition()
        self._in_flight = 0

    def settle(self) -> None:
        """Wait until no request to the Tasking API is in flight."""
        with self._quiet:
            self._quiet.wait_for(lambda: not self._in_flight)

    def close(self) -> None:
        self._closing.set()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        with Request(environ) as request:
            request.max_content_length = 2 * MAX_UPLOAD_BYTES
            if request.path.startswith("/tle/"):
                response = _respond(lambda: self._tle(request))
            elif request.path.startswith("/twin/"):
                response = _respond(lambda: self._clock(request))
            else:
                response = _respond(lambda: self._counted(request))
            response.headers[TWIN_HEADER] = "1"
            return response(environ, start_response)

    def _check_token(self, request: Request) -> None:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not secrets.compare_digest(given, self._authorization):
            raise Unauthorized("the bearer token is missing or wrong")

    def _counted(self, request: Request) -> Response:
        with self._quiet:
            self._in_flight += 1
        try:
            return self._through_faults(request)
        finally:
            with self._quiet:
                self._in_flight -= 1
                self._quiet.notify_all()

    def _through_faults(self, request: Request) -> Response:
        faults = self._simulation.faults
        request.get_data()  # read the body before any delay, as the client may hang up during it
        fault = faults.for_request(
            request.method, request.path, request.query_string.decode(errors="replace")
        )
        record = RequestRecord(
            self._simulation.now, request.method, request.path, request.args.to_dict(), fault
        )
        self._simulation.history.requests.append(record)
        self._closing.wait(faults.latency + (fault.seconds if isinstance(fault, Slow) else 0))

        def serve() -> Response:
            response = _respond(lambda: self._tasking(request))
            record.status = response.status_code
            return response

        if isinstance(fault, LostReply) or (isinstance(fault, ServerError | HtmlPage) and fault.after_effect):
            serve()
        match fault:
            case LostRequest() | LostReply():
                hang_up(request.environ)
                return Response()
            case Throttled(retry_after):
                response = _error(429, "too many requests")
                if retry_after is not None:
                    response.headers["Retry-After"] = str(retry_after)
                return response
            case ServerError(status):
                return _error(status, "internal error")
            case HtmlPage(status):
                headers = html.escape(f"Authorization: {request.headers.get('Authorization')}\n")
                page = f"<html><body><h1>Something went wrong</h1>\n<pre>{headers}</pre></body></html>\n"
                return Response(page, status, mimetype="text/html")
        return serve()

    def _tasking(self, request: Request) -> Response:
        self._check_token(request)
        if endpoint := self._endpoints.get((request.method, request.path)):
            with self._simulation.lock:
                return _json({"data": endpoint(request)})
        if any(path == request.path for _, path in self._endpoints):
            raise MethodNotAllowed(description=f"this path does not take {request.method}")
        raise NotFound("there is no such path")

    def _clock(self, request: Request) -> Response:
        self._check_token(request)
        simulation = self._simulation
        match request.method, request.path, list(request.args.items(multi=True)):
            case "GET", "/twin/clock", []:
                pass
            case "POST", "/twin/advance", [("until", "idle")]:
                simulation.advance_until_idle()
            case "POST", "/twin/advance", [("seconds", seconds)] if seconds.replace(".", "", 1).isdecimal():
                simulation.advance(float(seconds))
            case _:
                raise BadRequest("use GET /twin/clock, or POST /twin/advance with seconds=N or until=idle")
        now = int(simulation.now)
        return _json({"data": {"now": now, "utc": times.iso(now)}})

    def _tle(self, request: Request) -> Response:
        for satellite in self._simulation.satellites.values():
            if request.path == f"/tle/{satellite.norad_id}":
                return Response(make_tle(satellite.id, satellite.norad_id, self._simulation.start))
        raise NotFound("there is no such satellite")
