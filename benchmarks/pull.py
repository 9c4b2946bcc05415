"""`pull` against `aws s3 sync`, on 2,000 small objects with 40 ms added to each request.

    python benchmarks/pull.py        (needs `aws` on PATH, with its default settings)

moto spends more CPU on a request than either client, so it would be what gets measured. The objects come
from the small asyncio server below, which answers from memory; its own CPU time is in the table.
Each client is a new process, start-up included, and every file is compared with what was served. Unix only.
"""

import asyncio
import hashlib
import os
import random
import resource
import shutil
import statistics
import sys
import tempfile
import time
from dataclasses import astuple, dataclass
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

OBJECTS = 2000
LATENCY = 0.040
ROUNDS = 3
PREFIX = "ops/FM1/downlink/"
PULL = """
import sys
from upmass.results.downlink import Downlink
from upmass.core.settings import Settings
Downlink(Settings(downlink="s3://bucket/ops")).pull("FM1", sys.argv[1])
"""
FILES = {
    f"2030/03/{10 + n // 200}/203003{10 + n // 200}T120000Z_frame-{n:04}.bin": random.Random(n).randbytes(
        2000
    )
    for n in range(OBJECTS)
}


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    server_cpu: float
    downloads: float


class Server:
    """Enough of S3 for both clients: ListObjectsV2 in pages of 1,000, and GetObject."""

    def __init__(self) -> None:
        self.downloads = 0

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while request := await reader.readuntil(b"\r\n\r\n"):
                await asyncio.sleep(LATENCY)
                body = self.answer(request.split()[1].decode())
                head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\nETag: {etag(body)}\r\n\r\n"
                writer.write(head.encode() + body)
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    def answer(self, target: str) -> bytes:
        url = urlsplit(target)
        if "list-type" not in url.query:
            self.downloads += 1
            return FILES[unquote(url.path).removeprefix(f"/bucket/{PREFIX}")]
        start = int(parse_qs(url.query).get("continuation-token", ["0"])[0])
        contents = "".join(
            f"<Contents><Key>{PREFIX}{name}</Key><Size>{len(data)}</Size><ETag>{etag(data)}</ETag>"
            "<LastModified>2022-03-17T12:00:00.000Z</LastModified></Contents>"
            for name, data in list(FILES.items())[start : start + 1000]
        )
        more = start + 1000 < OBJECTS
        token = f"<NextContinuationToken>{start + 1000}</NextContinuationToken>" if more else ""
        truncated = f"<IsTruncated>{str(more).lower()}</IsTruncated>"
        return f"<ListBucketResult>{truncated}{token}{contents}</ListBucketResult>".encode()


def etag(data: bytes) -> str:
    return f'"{hashlib.md5(data).hexdigest()}"'


def children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


async def measure(command: list[str], out: Path, server: Server, port: int) -> Cost:
    env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": "benchmark",
        "AWS_SECRET_ACCESS_KEY": "benchmark",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
        "no_proxy": "127.0.0.1",
    }

    def now() -> tuple[float, ...]:
        return time.perf_counter(), children_cpu(), time.process_time(), server.downloads

    before = now()
    process = await asyncio.create_subprocess_exec(*command, str(out), env=env)
    status = await process.wait()
    cost = Cost(*(end - start for start, end in zip(before, now(), strict=True)))
    if status or any((out / name).read_bytes() != data for name, data in FILES.items()):
        sys.exit(f"{command[0]} did not mirror the bucket")
    return cost


async def main() -> None:
    aws = shutil.which("aws") or sys.exit("This benchmark needs `aws` on PATH: pip install awscli.")
    clients = {
        "aws s3 sync": [aws, "s3", "sync", "--quiet", f"s3://bucket/{PREFIX}"],
        "upmass pull": [sys.executable, "-c", PULL],
    }
    server = Server()
    costs: dict[str, list[Cost]] = {}
    async with await asyncio.start_server(server.serve, "127.0.0.1", 0) as listener:
        port = listener.sockets[0].getsockname()[1]
        for _ in range(ROUNDS):
            for name, command in clients.items():
                with tempfile.TemporaryDirectory() as out:
                    for label in (name, f"{name}, again"):
                        costs.setdefault(label, []).append(await measure(command, Path(out), server, port))

    print(f"{f'median of {ROUNDS}':<20} wall s   CPU s   server's CPU s   downloads")
    medians = {
        label: Cost(*map(statistics.median, zip(*map(astuple, found), strict=True)))
        for label, found in costs.items()
    }
    for label, cost in medians.items():
        print(f"{label:<20} {cost.wall:6.2f} {cost.cpu:7.2f} {cost.server_cpu:16.2f} {cost.downloads:11.0f}")
    peer, ours = medians["aws s3 sync"], medians["upmass pull"]
    speed, cpu = peer.wall / ours.wall, ours.cpu / peer.cpu
    print(f"pull is {speed:.1f} times as fast (target: 2), on {cpu:.2f} of the CPU time.")


if __name__ == "__main__":
    asyncio.run(main())
