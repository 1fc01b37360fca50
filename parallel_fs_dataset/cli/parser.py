"""argparse, with errors of one line and help that leads with examples."""

import argparse
import itertools
import math
import os
import re
import sys
from typing import Any, Callable, List, NoReturn, Optional

from .exits import UsageError
from .output.destination import show


def _formatter(prog: str) -> argparse.HelpFormatter:
    # Left to find the width itself, argparse imports shutil and its compressors on every run.
    columns = os.get_terminal_size(1).columns if os.isatty(1) else 0
    return argparse.RawDescriptionHelpFormatter(prog, 2, 32, min(columns or 80, 100) - 1)


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, description: str, usage: Optional[str] = None) -> None:
        formatter: Any = _formatter
        super().__init__(prog, usage, description, formatter_class=formatter)

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        # Refuse abbreviations, since a new flag would break them. allow_abbrev=False is not used,
        # because up to Python 3.7 it also refuses -Hd2.
        for word in itertools.takewhile("--".__ne__, args):
            if re.match(r"--[\w-]+(=|$)", word):
                self._require_flag(word.partition("=")[0])
        try:
            arguments, extra = self.parse_known_args(args, namespace)
        except UsageError:
            if "--cache" in args[:-1]:
                # This raises again, unless the only fault is that --cache took the source.
                self.parse_known_args(["--cache=FILE" if w == "--cache" else w for w in args])
                self.error("--cache takes the next word for its FILE, so give the source first")
            raise
        # A stray word may be a secret that was meant for --storage-options, so it is not shown.
        for word in extra:
            if re.match("-[A-Za-z]", word):
                self._require_flag(word[:2])
        if extra:
            self.error(
                f"{len(extra):,} argument(s) too many: quote a glob so that the shell leaves it"
                " alone, and repeat a flag for each of its values"
            )
        return arguments

    def _require_flag(self, flag: str) -> None:
        known = self._option_string_actions
        if flag not in known:
            import difflib

            near = difflib.get_close_matches(flag, known, 1, 0.7) if len(flag) > 2 else []
            hint = f" (did you mean {near[0]}?)" if near else ""
            self.error(f"{flag} is not one of its flags{hint}")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{re.sub('^argument ', '', message)}; see `{self.prog} --help`")

    def _print_message(self, message: str, file: Any = None) -> None:
        if file is sys.stdout:
            show(message.rstrip("\n"))
        else:
            super()._print_message(message, file)


def count_from(lowest: int) -> Callable[[str], int]:
    def count(text: str) -> int:
        if not re.fullmatch(r"[0-9]+(_[0-9]+)*", text) or int(text) < lowest:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {lowest} up")
        return int(text)

    return count


def seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")


def file_name(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("the file's name is empty")
    return os.path.expanduser(text)


def counts(text: str) -> List[int]:
    return list(dict.fromkeys(count_from(0)(part.strip()) for part in text.split(",")))


def size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kmg])(i?))?b?", text.lower())
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size such as 100, 110k or 4MiB")
    number, prefix, binary = match.groups()
    power = " kmg".index(prefix or " ")
    return round(float(number) * float((1024 if binary else 1000) ** power))
