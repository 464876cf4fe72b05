"""The hook of a fast start, which every Python program of the rank's command runs first.

It lies on $PYTHONPATH as sitecustomize.py, and takes itself out of the environment. If the program is the engine, it
hands over to a process that has imported that. Any other program starts again as it would have without the hook.
"""

import os
import sys


def _start_again() -> None:
    from sparkd_process import Command

    command = Command.of_this_process().without_entry("PYTHONPATH", os.path.dirname(__file__))  # noqa: PTH120
    if sys.version_info >= (3, 10):  # noqa: UP036
        from sparkd_handover import hand_over

        hand_over(command)
    command.execute()


# A program that only embeds Python has done other work already, and cannot start again.
if sys.executable and os.path.samefile("/proc/self/exe", sys.executable):  # noqa: PTH121
    _start_again()
