"""Run one command, and turn how it ends into an exit code.

Only the command that was asked for is imported, since starting Python is much of most listings.
"""

import gc
import importlib
import os
import re
import sys
from types import ModuleType
from typing import List, Optional, Sequence, Tuple

from .. import scanner
from ..version import __version__
from . import exits
from .output import messages
from .parser import Parser

_COMMANDS = {
    "list": "print every file below a folder, bucket or DAOS container",
    "index": "build or refresh a saved index",
    "info": "count files by class and extension, and show their sizes",
    "diff": "show what was added, removed and changed",
    "generate": "write a synthetic dataset into an empty place",
    "bench": "time listing and reading; it only reads",
}

_HELP = """\
List huge datasets fast. A listing is complete, or it fails and says why.

commands:
{commands}

examples:
  pfsd list /data/train -e jpg,png       every image, sorted
  pfsd list s3://bucket/train --count    how many objects there are
  pfsd index /data/train -o train.idx    save the list; run it again to refresh
  pfsd info train.idx                    classes, extensions and junk
  pfsd diff train.idx /data/train        what has happened since
  pfsd bench daos://pool/cont/train      files and samples a second

`pfsd COMMAND --help` has each command's flags, and more examples.
Exit codes: 0 complete, 1 failed, 2 usage, 3 done with skips, 130 interrupted.
"""


def main(argv: Optional[Sequence[str]] = None) -> int:
    """Run a command, and return its exit code."""
    verbose = False
    if argv is None:  # DAOS's client would print its log among the command's output.
        os.environ.setdefault("D_LOG_FILE", os.devnull)
    try:
        name, *words = _from_command_on(sys.argv[1:] if argv is None else [*argv])
        command, parser = load_command(name)
        arguments = parser.parse_args(words)
        verbose = arguments.verbose
        messages.show_warnings_and_log(verbose)
        code: int = command.run(arguments)
        return code
    except KeyboardInterrupt:
        return exits.INTERRUPTED
    except exits.ClosedPipeError:
        return exits.CLOSED_PIPE
    except exits.UsageError as error:
        messages.say(str(error))
        return exits.USAGE
    except Exception as error:
        messages.report(error, verbose)
        return exits.FAILED
    finally:
        if argv is None and hasattr(gc, "freeze"):
            gc.freeze()  # the process is about to end, and need not look for cycles first


def load_command(name: str) -> Tuple[ModuleType, Parser]:
    """Return a command's module and its parser. The manual is generated from the parser too."""
    command = importlib.import_module(f".commands.{name}", __package__)
    parser = Parser(f"pfsd {name}", command.HELP)
    command.add_arguments(parser)
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="show the log, and an error's details"
    )
    return command, parser


def _from_command_on(words: List[str]) -> List[str]:
    """Return the words if they start with a command. Otherwise show help, or raise."""
    if words and words[0] in _COMMANDS:
        return words
    if len(words) == 2 and words[0] == "help":
        return _from_command_on([words[1], "--help"])
    commands = "\n".join(f"  {name:<10}{summary}" for name, summary in _COMMANDS.items())
    parser = Parser("pfsd", _HELP.format(commands=commands), usage="pfsd COMMAND [options]")
    python = sys.version.split()[0]
    version = f"pfsd {__version__} ({scanner.NAME} scanner, Python {python})"
    parser.add_argument("-V", "--version", action="version", version=version)
    if not words:
        parser.print_help(sys.stderr)
        raise SystemExit(exits.USAGE)
    parser.parse_known_args(["--help"] if words == ["help"] else words[:1])
    import difflib

    near = difflib.get_close_matches(words[0], _COMMANDS, 1)
    hint = f"start with one of {', '.join(_COMMANDS)}, as in `pfsd list FOLDER [options]`"
    if near and os.sep not in words[0]:
        hint = f"did you mean `pfsd {near[0]}`?"
    word = re.split("://|=", words[0])[0]  # the rest may be a secret
    raise exits.UsageError(f"{word!r} is not a command; {hint}")
