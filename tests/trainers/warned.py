"""
What the trainers of test_warning.py share, and as a program a trainer that needs no framework.

Each says "training" when it is ready, saves at the warning, and says how many signals it has had.
"""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

WARNING = signal.Signals["SIG" + os.environ.get("WARNING", "TERM")]


def say(text):
    """In one write, so that the lines of two ranks do not mix."""
    os.write(1, f"{text}\n".encode())


class Counter:
    """Counts deliveries. Python's own handler may run once for several."""

    def __init__(self):
        self.reader, writer = os.pipe2(os.O_NONBLOCK)
        self.seen = b""
        signal.set_wakeup_fd(writer)

    def count(self):
        try:
            self.seen += os.read(self.reader, 100)
        except BlockingIOError:
            return self.seen.count(WARNING)
        return self.count()


def save(counter, step):
    """Takes $SAVE_S seconds, during which step() and the output must go on working."""
    end = time.monotonic() + float(os.environ.get("SAVE_S", "0.5"))
    while time.monotonic() < end:
        step()
        say("saving")
        time.sleep(0.1)
    say(f"saved after {counter.count()} signals")


def start_loader():
    """Like a worker of PyTorch's. Returns a check that it is still there."""
    pid = os.fork()
    if pid == 0:
        signal.signal(signal.SIGTERM, lambda *_: os._exit(1))
        set_name, set_parent_death_signal = 15, 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, signal.SIGKILL)
        ctypes.CDLL(None).prctl(set_name, b"pt_data_worker")
        time.sleep(100000)
    while Path(f"/proc/{pid}/comm").read_text() != "pt_data_worker\n":
        time.sleep(0.01)
    return lambda: os.waitpid(pid, os.WNOHANG)[0] and sys.exit("the loader died")


def main():
    check = start_loader() if "--no-loader" not in sys.argv else lambda: None
    counter = Counter()
    if "--no-handler" not in sys.argv:
        signal.signal(WARNING, lambda *_: None)
    Path("trainer").write_text(str(os.getpid()))
    say("training")
    while not counter.count():
        check()
        time.sleep(0.02)
    save(counter, check)


if __name__ == "__main__":
    main()
