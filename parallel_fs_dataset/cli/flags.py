"""Define a flag for each listing option, and turn parsed flags into checked options."""

import argparse
import contextlib
import os
import re
from typing import Any, Container, Dict, Iterator, Optional, Union

from ..backends import storage_for
from ..backends.base import Storage
from ..backends.remote_file import RemoteFile, locate
from ..errors import in_flags, message_of
from ..listing.options import Options, parse_options
from . import ranks
from .exits import UsageError
from .parser import count_from, seconds

_PREFIX = "option:"  # of the attributes that are listing options


def _adder(parser: argparse.ArgumentParser, title: str, without: Container[str] = ()) -> Any:
    group = parser.add_argument_group(title)

    def add(option: str, flags: str, help: str, **settings: Any) -> None:
        name, unset = _PREFIX + option, argparse.SUPPRESS
        if option not in without:
            group.add_argument(*flags.split(), dest=name, default=unset, help=help, **settings)

    return add


def _const(value: Any) -> Dict[str, Any]:
    return {"action": "store_const", "const": value}


def _many(metavar: str) -> Dict[str, Any]:
    return {"action": "append", "metavar": metavar}


def add_selection_flags(parser: argparse.ArgumentParser) -> None:
    add = _adder(parser, "which files")
    add("extensions", "-e --extensions", "keep these, in any case: jpg,png", **_many("EXT"))
    add("include", "-g --include", "keep what a gitignore-style glob matches", **_many("GLOB"))
    add("exclude", "-E --exclude", "leave out what one matches, unwalked", **_many("GLOB"))
    add("hidden", "-H --hidden", "also names with a leading dot, and __MACOSX", **_const(True))
    add("max_depth", "-d --max-depth", "1 is the root's own files", type=count_from(1), metavar="N")
    add("follow_symlinks", "--no-follow-symlinks", "leave links out", **_const(False))
    add("archives", "--archives", "list each tar and zip as a folder", **_const(True))
    add("stat", "--stat", "record sizes and mtimes: a request for each file", **_const(True))
    add("stat", "--no-stat", "do not ask for them", **_const(False))
    add(
        "trust_extensions",
        "--trust-extensions",
        "where the storage gives no types, take a name that matches -e for a file",
        **_const(True),
    )
    add("on_list_error", "--skip-errors", "go on past errors, and exit with 3", **_const("skip"))


def add_walking_flags(parser: argparse.ArgumentParser, without: Container[str] = ()) -> None:
    """``without`` names the options that the command sets itself, or has no use for."""
    add = _adder(parser, "how", without)
    walkers = "processes; 0 works in this one (default: one for each CPU)"
    add("walkers", "-j --walkers", walkers, type=count_from(0), metavar="N")
    add("concurrency", "--concurrency", "most requests in flight", type=count_from(1), metavar="N")
    timeout = "seconds that one storage call may take, or none (default: 300)"
    add("stall_timeout", "--stall-timeout", timeout, type=_timeout, metavar="S")
    methods = ["fork", "spawn", "forkserver"]
    add("start_method", "--start-method", ", ".join(methods), choices=methods, metavar="HOW")
    cache = "keep the index in FILE, or in your cache folder"
    add("cache", "--cache", cache, nargs="?", const=True, metavar="FILE")
    refresh = "what to read again: changed (the default), never or all"
    add("refresh", "--refresh", refresh, choices=["changed", "never", "all"], metavar="WHAT")
    together = _const(ranks.flags_choice())
    add("distributed", "--distributed", "share the work between a job's ranks", **together)
    add("distributed", "--no-distributed", "work alone, under a launcher too", **_const(False))
    add("progress", "--progress", "show progress at once, in a log too", **_const(True))
    add("progress", "--no-progress", "never show it", **_const(False))
    storage = "for fsspec or DAOS: KEY=VALUE, a JSON object, or @FILE that holds one"
    add("storage_options", "--storage-options", storage, type=_storage_options, **_many("OPTS"))


def _timeout(text: str) -> Optional[float]:
    return None if text.lower() in ("none", "inf") else seconds(text)


def _storage_options(text: str) -> Dict[str, Any]:
    """Parse one value of the flag. It may hold secrets, so no error repeats it."""
    import json

    setting = re.fullmatch(r"([\w-]+)=(.*)", text, re.DOTALL)
    if setting:
        key, value = setting.groups()
        try:
            return {key: json.loads(value.lower() if value in ("True", "False") else value)}
        except ValueError:
            return {key: value}
    try:
        if text.startswith("@"):
            with open(os.path.expanduser(text[1:]), "rb") as file:
                options = json.loads(file.read(1 << 20))
        else:
            options = json.loads(text)
    except OSError as error:
        raise argparse.ArgumentTypeError(f"{text[1:]}: {error.strerror}") from None
    except ValueError:
        options = None
    if not isinstance(options, dict):
        raise argparse.ArgumentTypeError("give KEY=VALUE, a JSON object, or @FILE that holds one")
    return options


def given_options(arguments: argparse.Namespace) -> Dict[str, Any]:
    """Return the listing options that flags set, as ``list_files`` takes them."""
    given = {
        name[len(_PREFIX) :]: value
        for name, value in vars(arguments).items()
        if name.startswith(_PREFIX)
    }
    if "extensions" in given:
        given["extensions"] = [one.strip() for one in ",".join(given["extensions"]).split(",")]
    if "storage_options" in given:
        layers = given["storage_options"]
        given["storage_options"] = {key: layer[key] for layer in layers for key in layer}
    return given


def options_from(arguments: argparse.Namespace, **defaults: Any) -> Options:
    """Return checked options. ``defaults`` are the command's own, which flags override."""
    given = {**defaults, **given_options(arguments)}
    if "refresh" in given and not given.get("cache"):
        raise UsageError("--refresh has nothing to refresh; add --cache")
    with as_usage_errors():
        return parse_options(given)


def output_from(path: str, storage: Storage, options: Options) -> Union[str, RemoteFile]:
    """Return what ``-o`` names: a local path, or a file at a URL that can be written."""
    with as_usage_errors():
        output = locate(path, options.storage_options, storage.root)
        if isinstance(output, RemoteFile):
            output.check_writable()
    return output


def storage_from(root: str, options: Options) -> Storage:
    with as_usage_errors():
        return storage_for(root, options.storage_options)


@contextlib.contextmanager
def as_usage_errors() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        raise UsageError(in_flags(message_of(error))) from error
