"""`jsim` at a real pseudo-terminal."""

import os
import select
import subprocess
import termios
import time

from support import BIN


class Terminal:
    def __init__(self, environment, *arguments, size=(30, 100)):
        self.master, self.slave = os.openpty()
        self.resize(*size)
        self.first_mode = self.mode()
        self._unread = b""
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = subprocess.Popen(["setsid", "--ctty", BIN / "jsim", *arguments], env=environment, **streams)

    def mode(self):
        return termios.tcgetattr(self.slave)

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def type(self, text):
        os.write(self.master, text.encode())

    def expect(self, text):
        """What was shown up to the end of this text."""
        give_up_at, wanted = time.monotonic() + 30, text.encode()
        while wanted not in self._unread:
            assert select.select([self.master], [], [], max(give_up_at - time.monotonic(), 0))[0], self._unread
            self._unread += os.read(self.master, 1 << 16)
        before, _, self._unread = self._unread.partition(wanted)
        return (before + wanted).decode()

    def exit_code(self):
        code = self.process.wait(30)
        assert self.mode() == self.first_mode
        return code

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)
