import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios


class Terminal:
    """The client at a terminal of its own."""

    def __init__(self, cluster, *arguments):
        self._fd, theirs = pty.openpty()
        self.resize(31, 97)
        argv = ["setsid", "--ctty", cluster.binary, *arguments]
        self.client = subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, env=cluster.env)
        os.close(theirs)
        self._seen = b""
        self._all = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.kill()
        self.client.wait()
        os.close(self._fd)

    def resize(self, rows, columns):
        fcntl.ioctl(self._fd, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, text):
        os.write(self._fd, text.encode())

    def _read(self):
        """Returns false at the client's end."""
        assert select.select([self._fd], [], [], 30)[0], self._seen
        try:
            data = os.read(self._fd, 4096)
        except OSError:
            return False
        self._seen += data
        self._all += data
        return True

    def expect(self, text):
        while text.encode() not in self._seen:
            assert self._read(), f"the client has ended with {self.client.wait()}:\n{self._all.decode()}"
        self._seen = self._seen.partition(text.encode())[2]

    def lines_left(self):
        """Waits for the client's end, and returns the lines that it has not erased again."""
        while self._read():
            pass
        lines = []
        for erased, line in re.findall(r"\x1b\[(\d+)F\x1b\[J|(.*?)\r\n", self._all.decode()):
            lines = lines[: -int(erased)] if erased else [*lines, line]
        return lines
