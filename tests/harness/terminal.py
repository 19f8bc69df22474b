"""The binary in a pseudo-terminal, with an emulator that shows what a user would see."""

from __future__ import annotations

import contextlib
import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from collections.abc import Callable

import pyte

from harness.steps import Json, plan
from harness.world import PATIENCE_SECONDS, World

ENTER, TAB, ESC, UP, DOWN, BACKSPACE = "\r", "\t", "\x1b", "\x1b[A", "\x1b[B", "\x7f"
SHIFT_TAB, ALT_ENTER = "\x1b[Z", "\x1b\r"
# The program becomes the leader of a session, and this gives it its controlling terminal.
TAKE_TERMINAL = "import fcntl,os,sys,termios; fcntl.ioctl(0,termios.TIOCSCTTY,0); os.execv(sys.argv[1],sys.argv[1:])"


def ctrl(letter: str) -> str:
    """The byte that a letter sends with Ctrl held."""
    return chr(ord(letter.upper()) - 64)


class Emulator(pyte.Screen):
    """A screen that keeps the rows that scroll away, and answers the cursor query."""

    def __init__(self, columns: int, rows: int, answer: Callable[[str], None]) -> None:
        super().__init__(columns, rows)
        self.answer = answer
        self.scrollback: list[list[pyte.screens.Char]] = []

    def write_process_input(self, data: str) -> None:
        """Send the terminal's own reply."""
        self.answer(data)

    def index(self) -> None:
        """Move down a row."""
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()

    def row(self, number: int) -> list[pyte.screens.Char]:
        """The cells of one visible row."""
        return [self.buffer[number][column] for column in range(self.columns)]

    def cells(self) -> list[list[pyte.screens.Char]]:
        """Every row there has been, scrollback first."""
        return self.scrollback + [self.row(number) for number in range(self.lines)]


class Terminal:
    """`rhagent ARGS`, started in a terminal of its own."""

    def __init__(self, world: World, *args: str, columns: int = 100, rows: int = 30, background: str = "") -> None:
        world.ask_by_default()
        self.background = background
        self.master, self.slave = pty.openpty()
        self.screen = Emulator(columns, rows, self.press)
        self.stream = pyte.ByteStream(self.screen)
        self.raw = b""
        self.resize(columns, rows)
        self.modes_at_start = termios.tcgetattr(self.slave)
        self.process = subprocess.Popen(
            [sys.executable, "-ISc", TAKE_TERMINAL, str(world.binary), *args],
            cwd=world.project,
            env={"TERM": "xterm-256color", "COLORTERM": "truecolor"} | world.env,
            stdin=self.slave,
            stdout=self.slave,
            stderr=self.slave,
            start_new_session=True,
        )

    def resize(self, columns: int, rows: int) -> None:
        """Change the window's size."""
        self.screen.resize(rows, columns)
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    def press(self, keys: str) -> None:
        """Send keys, and wait for nothing."""
        unsent = keys.encode()
        while unsent:
            unsent = unsent[os.write(self.master, unsent) :]

    def paste(self, text: str) -> None:
        """Paste as a terminal does."""
        self.press(f"\x1b[200~{text}\x1b[201~")

    def submit(self, line: str) -> None:
        """Enter a line at the next prompt, and wait only until it has been taken."""
        self.ready()
        mark = len(self.raw)
        self.press(line + ENTER)
        self.until(lambda: b"\x1b[?2004l" in self.raw[mark:])

    def enter(self, line: str) -> str:
        """Enter a line, wait for the prompt after it, and return what appeared from that line on."""
        top = len(self.ready().screen.scrollback) + self.screen.cursor.y
        self.submit(line)
        return "\n".join(self.ready().lines[top:])

    def start(self, *steps: Json) -> None:
        """Start a turn in which the model follows `steps`. The plan is encoded, so its words are not on the screen."""
        self.submit(disguised(*steps))

    def turn(self, *steps: Json) -> str:
        """Like `start`, but wait for the next prompt, and return what the turn showed."""
        return self.enter(disguised(*steps))

    def ready(self) -> Terminal:
        """Wait until the line editor is waiting for keys."""

        def is_editing() -> bool:
            since = self.raw.rpartition(b"\x1b[?2004l")[2]
            return b"\x1b[6n" in since and not self.screen.cursor.hidden

        self.until(is_editing)
        return self

    @property
    def lines(self) -> list[str]:
        """The scrollback and the screen, down to the last row with anything on it."""
        return (
            "\n".join("".join(cell.data for cell in row).rstrip() for row in self.screen.cells()).rstrip().split("\n")
        )

    @property
    def text(self) -> str:
        """`lines`, as one text."""
        return "\n".join(self.lines)

    def cell(self, text: str) -> pyte.screens.Char:
        """The first cell of the last place where `text` stands, with its colours."""
        for row in reversed(self.screen.cells()):
            if (column := "".join(cell.data or " " for cell in row).find(text)) >= 0:
                return row[column]
        raise AssertionError(f"{text!r} is not on the screen:\n{self.text}")

    def expect(self, text: str) -> None:
        """Wait until `text` is on the screen."""
        self.until(lambda: text in self.text)

    def until(self, condition: Callable[[], object]) -> None:
        """Read output until `condition` holds."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            has_ended = self.process.poll() is not None
            if not self.read(0.02):
                assert not has_ended or condition(), f"rhagent has ended:\n{self.text}"
            assert time.monotonic() < deadline, f"the condition never came true:\n{self.text}"

    def read(self, seconds: float) -> bool:
        """Take in what has been written, and say whether there was anything."""
        if not select.select([self.master], [], [], seconds)[0]:
            return False
        chunk = os.read(self.master, 1 << 16)
        self.raw += chunk
        if self.background and b"\x1b]11;?" in chunk:
            self.press(f"\x1b]11;rgb:{self.background}\x1b\\")
        self.stream.feed(chunk)
        return True

    def finish(self) -> int:
        """Wait for the end, check that the terminal is as it was found, and return the exit code."""
        self.until(lambda: self.process.poll() is not None)
        while self.read(0):
            pass
        assert "panicked at" not in self.text, self.text
        assert termios.tcgetattr(self.slave) == self.modes_at_start, "the terminal's modes were not restored"
        assert not self.screen.cursor.hidden, "the cursor was left hidden"
        assert self.raw.rfind(b"\x1b[?2004l") >= self.raw.rfind(b"\x1b[?2004h"), "bracketed paste was left on"
        return self.process.returncode

    def quit(self) -> int:
        """Press Ctrl-D at the next prompt, and wait for the end."""
        self.ready().press(ctrl("d"))
        return self.finish()

    def close(self) -> None:
        """End the program if it is still running."""
        print(self.text)
        if self.process.poll() is None:
            self.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(5)
            self.process.send_signal(signal.SIGKILL)
            self.process.wait()
        os.close(self.master)
        os.close(self.slave)


def disguised(*steps: Json) -> str:
    """A plan with each vowel of its strings as a JSON escape."""
    head, _, body = plan(*steps).partition("[")
    escaped, is_in_string, skip = "", False, 0
    for at, letter in enumerate(body):
        if skip:
            skip -= 1
        elif letter == "\\":
            skip = 5 if body[at + 1] == "u" else 1
        elif letter == '"':
            is_in_string = not is_in_string
        elif is_in_string and letter in "aeiou@":
            letter = f"\\u{ord(letter):04x}"
        escaped += letter
    return f"{head}[{escaped}"
