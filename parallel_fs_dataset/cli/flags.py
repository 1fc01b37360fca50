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

OPTION_PREFIX = "option:"  # of the attributes that are listing options


def _adder(parser: argparse.ArgumentParser, title: str, without: Container[str] = ()) -> Any:
    group = parser.add_argument_group(title)

    def add(option: str, flags: str, help: str, **settings: Any) -> None:
        name, unset = OPTION_PREFIX + option, argparse.SUPPRESS
        if option not in without:
            group.add_argument(*flags.split(), dest=name, default=unset, help=help, **settings)

    return add


def _const(value: Any) -> Dict[str, Any]:
    return {"action": "store_const", "const": value}


def _many(metavar: str) -> Dict[str, Any]:
    return {"action": "append", "metavar": metavar}


def add_selection_flags(parser: argparse.ArgumentParser) -> None:
    add = _adder(parser, "which files")
    extensions = "keep only these, in any letter case: jpg,png"
    add("extensions", "-e --extensions", extensions, **_many("EXT"))
    include = "keep only what a gitignore-style pattern matches; quote it, and repeat for more"
    add("include", "-g --include", include, **_many("GLOB"))
    exclude = "leave out what such a pattern matches; an excluded folder is not walked"
    add("exclude", "-E --exclude", exclude, **_many("GLOB"))
    hidden = "also list names that start with a dot, and __MACOSX"
    add("hidden", "-H --hidden", hidden, **_const(True))
    depth = "levels to list; 1 lists only the files directly in the root"
    add("max_depth", "-d --max-depth", depth, type=count_from(1), metavar="N")
    add("follow_symlinks", "--no-follow-symlinks", "leave symbolic links out", **_const(False))
    add("archives", "--archives", "list each tar and zip as a folder", **_const(True))
    stat = "record sizes and mtimes, which can cost a request for each file"
    add("stat", "--stat", stat, **_const(True))
    no_stat = "do not ask for sizes and mtimes, as info, diff and list -l otherwise do"
    add("stat", "--no-stat", no_stat, **_const(False))
    trust = "where the storage gives no entry types, assume that a name that matches -e is a file"
    add("trust_extensions", "--trust-extensions", trust, **_const(True))
    skip = "leave out what cannot be listed, and exit with 3"
    add("on_list_error", "--skip-errors", skip, **_const("skip"))


def add_walking_flags(parser: argparse.ArgumentParser, without: Container[str] = ()) -> None:
    """``without`` names the options that the command sets itself, or has no use for."""
    add = _adder(parser, "how to walk", without)
    walkers = "processes to use; 0 works in this one (default: one for each CPU, up to 16)"
    add("walkers", "-j --walkers", walkers, type=count_from(0), metavar="N")
    concurrency = "the most storage requests in flight (default: up to 128 on slow storage)"
    add("concurrency", "--concurrency", concurrency, type=count_from(1), metavar="N")
    timeout = "seconds that one storage call may take; none waits for ever (default: 300)"
    add("stall_timeout", "--stall-timeout", timeout, type=_timeout, metavar="S")
    methods = ["fork", "spawn", "forkserver"]
    start = "how walkers start: fork, spawn or forkserver"
    add("start_method", "--start-method", start, choices=methods, metavar="HOW")
    cache = "keep the index in FILE, or else in your cache folder; give this after the source"
    add("cache", "--cache", cache, nargs="?", const=True, metavar="FILE")
    refresh = "what to read again if there is a cache: changed (the default), never or all"
    add("refresh", "--refresh", refresh, choices=["changed", "never", "all"], metavar="WHAT")
    together = _const(ranks.flags_choice())
    add("distributed", "--distributed", "share the work between a job's ranks", **together)
    add("distributed", "--no-distributed", "work alone, even under a launcher", **_const(False))
    add("progress", "--progress", "show progress at once, even in a log", **_const(True))
    add("progress", "--no-progress", "never show progress", **_const(False))
    storage = "for fsspec or DAOS: KEY=VALUE, a JSON object, or @FILE that holds one; repeatable"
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
    advice = "give KEY=VALUE, a JSON object, or @FILE that holds one"
    try:
        if text.startswith("@"):
            with open(os.path.expanduser(text[1:]), "rb") as file:
                options = json.loads(file.read(1 << 20))
        else:
            options = json.loads(text)
    except OSError as error:
        raise argparse.ArgumentTypeError(f"{text[1:]}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        name = text[1:] if text.startswith("@") else "the value"
        where = f"line {error.lineno}, column {error.colno}"
        raise argparse.ArgumentTypeError(f"{name} is not JSON at {where}; {advice}") from None
    except ValueError:
        options = None
    if not isinstance(options, dict):
        raise argparse.ArgumentTypeError(advice)
    return options


def given_options(arguments: argparse.Namespace) -> Dict[str, Any]:
    """Return the listing options that flags set, as ``list_files`` takes them."""
    given = {
        name[len(OPTION_PREFIX) :]: value
        for name, value in vars(arguments).items()
        if name.startswith(OPTION_PREFIX)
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
