#!/usr/bin/env python3
"""Take up to 3 GiB as fast as one core can. The file that is named always holds the least memory seen available."""

import mmap
import os
import sys
from pathlib import Path

STEP = 1 << 20


def main() -> None:
    least = sys.maxsize
    record = os.open(sys.argv[1], os.O_WRONLY | os.O_CREAT)
    hoard = []
    for _ in range(3 << 10):
        hoard.append(mmap.mmap(-1, STEP, mmap.MAP_PRIVATE | mmap.MAP_POPULATE))
        least = min(least, int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) * 1024)
        os.pwrite(record, b"%20d" % least, 0)
    sys.exit("the hog was not killed")


if __name__ == "__main__":
    main()
