"""The peer of bench/transfer.py: files over one plain TCP stream, hashed as they are written.

Usage: plain_stream.py send ADDRESS FOLDER, or plain_stream.py receive ADDRESS FOLDER. Files are named by their SHA-256.
"""

import hashlib
import os
import socket
import sys
import time
from pathlib import Path

PORT = 7500


def send(address: str, folder: Path) -> None:
    with socket.create_server((address, PORT)) as server:
        print(flush=True)
        with server.accept()[0] as stream:
            for path in sorted(folder.iterdir()):
                stream.sendall(f"{path.name}{path.stat().st_size:16}".encode())
                with path.open("rb") as file:
                    stream.sendfile(file)


def receive(address: str, folder: Path) -> None:
    """Print the seconds that the copy took, until all of it was on the disk."""
    began = time.perf_counter()
    buffer = memoryview(bytearray(1 << 20))
    with socket.create_connection((address, PORT)) as stream:
        while head := stream.recv(80, socket.MSG_WAITALL).decode():
            name, left, digest = head[:64], int(head[64:]), hashlib.sha256()
            with (folder / name).open("wb", buffering=0) as file:
                while left:
                    piece = buffer[: stream.recv_into(buffer, min(left, len(buffer)))]
                    digest.update(piece)
                    left -= file.write(piece)
                os.fdatasync(file.fileno())
            if digest.hexdigest() != name:
                sys.exit(f"{name} came with another hash")
    print(time.perf_counter() - began)


if __name__ == "__main__":
    {"send": send, "receive": receive}[sys.argv[1]](sys.argv[2], Path(sys.argv[3]))
