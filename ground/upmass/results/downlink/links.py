"""Read objects through signed links. get_object's CPU time would bound a pull of small files."""

import math
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, quote

from botocore.auth import S3SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError
from botocore.httpsession import URLLib3Session
from botocore.response import StreamingBody
from botocore.utils import get_environ_proxies

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

VALID_SECONDS = 900


class Links:
    """Given up at the first trouble, since get_object knows how to retry, redirect and explain."""

    def __init__(
        self, client: "S3Client", credentials: Credentials, bucket: str, timeout: float, connections: int
    ) -> None:
        # boto3 works out the bucket's address and region once; after that only the key changes.
        sample = client.generate_presigned_url("get_object", {"Bucket": bucket, "Key": "k"})
        address, _, query = sample.partition("?")
        self._folder = address.removesuffix("k")
        self._region = parse_qs(query)["X-Amz-Credential"][0].split("/")[-3]
        self._credentials = credentials
        self._working = True
        self._http = URLLib3Session(
            proxies=get_environ_proxies(address), timeout=math.ceil(timeout), max_pool_connections=connections
        )

    def signed(self, key: str) -> AWSRequest:
        request = AWSRequest("GET", self._folder + quote(key), stream_output=True)
        credentials = self._credentials.get_frozen_credentials()
        S3SigV4QueryAuth(credentials, "s3", self._region, VALID_SECONDS).add_auth(request)
        return request

    def open(self, key: str) -> StreamingBody | None:
        if self._working:
            with suppress(BotoCoreError):
                reply = self._http.send(self.signed(key).prepare())
                if reply.status_code == 200 and (length := reply.headers.get("Content-Length")):
                    return StreamingBody(reply.raw, int(length))
                reply.raw.close()
            self._working = False
        return None
