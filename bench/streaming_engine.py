#!/usr/bin/env python3
"""An engine that only streams: `max_tokens` events, `seed` milliseconds apart, each with the time when it was sent."""

import asyncio
import contextlib
import json
import re
import sys
import time

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
EVENT = (
    b'data: {"id":"chatcmpl-1","object":"chat.completion.chunk","created":1,"model":"fake",'
    b'"choices":[{"index":0,"delta":{"content":"<%d>"},"finish_reason":null}]}\n\n'
)
LAST = b'data: {"id":"chatcmpl-1","choices":[{"index":0,"delta":{},"finish_reason":"length"}]}\n\n'
USAGE = b'data: {"id":"chatcmpl-1","choices":[],"usage":{"prompt_tokens":240,"completion_tokens":%d}}\n\n'


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data)


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.IncompleteReadError):
        while length := re.search(rb"(?i)content-length: (\d+)", await reader.readuntil(b"\r\n\r\n")):
            request = json.loads(await reader.readexactly(int(length[1])))
            unsent = HEAD
            for number in range(request["max_tokens"]):
                if request["seed"] and number > 0:
                    writer.write(unsent)
                    await writer.drain()
                    await asyncio.sleep(request["seed"] / 1000)
                    unsent = b""
                unsent += chunk(EVENT % time.monotonic_ns())
            unsent += chunk(LAST) + (chunk(USAGE % request["max_tokens"]) if "stream_options" in request else b"")
            writer.write(unsent + chunk(b"data: [DONE]\n\n") + chunk(b""))


async def main() -> None:
    server = await asyncio.start_server(serve, "127.0.0.1", int(sys.argv[1]), backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
