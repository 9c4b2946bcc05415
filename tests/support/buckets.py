"""A downlink bucket on moto's server, whose replies a test can intercept."""

import uuid
from contextlib import closing

import boto3
import pytest
from moto.moto_server.werkzeug_app import create_backend_app
from moto.s3.models import s3_backends
from werkzeug import Request, Response

from upmass.core.progress import Progress
from upmass.core.settings import Settings
from upmass.results import Downlink
from upmass.twin.loopback import LoopbackServer

DAY = "2030/03/17/20300317T221501Z_"


class Heard(Progress):
    def __init__(self):
        self.notes, self.steps = [], []

    def note(self, text):
        self.notes.append(text)

    def advance(self, task, done, total):
        self.steps.append((done, total))


class S3:
    """moto's server, with a hook through which a test can intercept a reply."""

    def __init__(self, moto):
        self.moto = moto
        self.requests = []
        self.intercept = lambda request: None
        self.bucket = uuid.uuid4().hex
        self.server = LoopbackServer(self.app)
        boto3.client("s3", endpoint_url=self.server.url).create_bucket(Bucket=self.bucket)

    def app(self, environ, start_response):
        request = Request(environ)
        self.requests.append(request)
        return (self.intercept(request) or self.moto)(environ, start_response)

    def put(self, path, data=b"data", satellite="FM1"):
        s3_backends["123456789012"]["aws"].put_object(self.bucket, f"ops/{satellite}/downlink/{path}", data)

    def downlink(self, address=None):
        address = address or f"s3://{self.bucket}/ops"
        return Downlink(Settings(downlink=address, s3_options={"endpoint_url": self.server.url}))

    def downloads(self):
        return [request.path for request in self.requests if "/downlink/" in request.path]


@pytest.fixture(name="moto", scope="module")
def moto_fixture():
    return create_backend_app("s3")


@pytest.fixture(name="s3")
def s3_fixture(moto):
    served = S3(moto)
    with closing(served.server):
        yield served


def tree(folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def refusal(code, status=403):
    return Response(f"<Error><Code>{code}</Code><Message>no</Message></Error>", status)
