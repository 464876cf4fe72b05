import fcntl
import os
import pty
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

    def expect(self, text):
        while text.encode() not in self._seen:
            assert select.select([self._fd], [], [], 30)[0], self._seen
            self._seen += os.read(self._fd, 4096)
        self._seen = self._seen.partition(text.encode())[2]
