"""The listing options: their one definition, and the checks that run before any process starts."""

import multiprocessing
import numbers
import operator
import os
import sys
from typing import (
    TYPE_CHECKING,
    Any,
    Callable,
    Iterable,
    Mapping,
    NamedTuple,
    Optional,
    Tuple,
    Union,
)

from ..backends import Root
from ..backends.archives.naming import checked_encoding
from ..errors import Message, Text, option, text
from ..index.stats import Stats

if TYPE_CHECKING:
    from typing import Literal, TypedDict

    class OptionsBesideExtensions(TypedDict, total=False):
        """For a signature that has an ``extensions`` of its own."""

        include: Union[str, Iterable[str], None]
        exclude: Union[str, Iterable[str], None]
        hidden: bool
        max_depth: Optional[int]
        follow_symlinks: bool
        archives: bool
        stat: bool
        trust_extensions: bool
        on_list_error: Literal["raise", "skip"]
        walkers: Optional[int]
        concurrency: Optional[int]
        stall_timeout: Optional[float]
        start_method: Literal["fork", "spawn", "forkserver", None]
        cache: Union[Root, bool, None]
        refresh: Literal["changed", "never", "all"]
        distributed: Any
        storage_options: Optional[Mapping[str, Any]]
        progress: Union[bool, Callable[[Stats], Any], None]

    class ListingOptions(OptionsBesideExtensions, total=False):
        """What callers may pass. Editors read it through ``**options: Unpack[ListingOptions]``."""

        extensions: Union[str, Iterable[str], None]


class Selection(NamedTuple):
    """The options that decide what the index holds. Walkers get these."""

    extensions: Tuple[str, ...] = ()  # in lower case, each with its dot
    include: Tuple[str, ...] = ()
    exclude: Tuple[str, ...] = ()
    hidden: bool = False
    max_depth: Optional[int] = None
    follow_symlinks: bool = True
    stat: bool = False
    trust_extensions: bool = False
    on_list_error: str = "raise"
    archives: bool = False
    zip_encoding: Optional[str] = None  # with archives: the storage option metadata_encoding
    # Not an option. For the drop-ins: list FIFOs and dangling links too, as their originals do.
    all_but_directories: bool = False
    # Nor are these. For class folders: of the root's entries, walk only the folders named; or
    # list the root's folders as if they were files, and open none of them.
    only_folders: Tuple[str, ...] = ()
    folders_as_files: bool = False


class Options(NamedTuple):
    selection: Selection = Selection()
    walkers: Optional[int] = None
    concurrency: Optional[int] = None
    stall_timeout: Optional[float] = 300.0
    start_method: Optional[str] = None
    cache: Union[str, bool] = False
    refresh: str = "changed"
    distributed: Any = False
    storage_options: Optional[Mapping[str, Any]] = None
    progress: Union[bool, Callable[[Stats], Any], None] = None
    cache_noun: str = "the cache"  # not an option: what messages call the ``cache`` file
    count_own_files: Callable[[int], object] = int  # nor this: told what one rank of several found

    def __repr__(self) -> str:
        return f"<Options: {self.selection}>"  # storage_options may hold secrets


def _texts(name: str, value: Any) -> Tuple[str, ...]:
    if value is None:
        return ()
    try:
        single = isinstance(value, (str, bytes, os.PathLike))
        texts = tuple(sorted({os.fsdecode(text) for text in ([value] if single else value)}))
    except TypeError:
        raise TypeError(f"{name} must be a string or a list of strings, not {value!r}") from None
    if not texts and name != "exclude":
        raise ValueError(f"{name} is empty, so nothing could match; pass None to list everything")
    if any(not text or "\0" in text for text in texts):
        raise ValueError(text("{} holds an empty string or a NUL: {}", name, repr(value)))
    return texts


def _extensions(name: str, value: Any) -> Tuple[str, ...]:
    extensions = set()
    for given in _texts(name, value):
        bare = given[1:] if given.startswith(".") else given
        if not bare or bare != bare.strip() or set(bare) & set("*?[/,"):
            form = Text("['jpg', 'tar.gz']", "-e jpg,tar.gz")
            advice = text("give them as in {}, and patterns with {}", form, option("include"))
            raise ValueError(Message(f"{given!r} is not an extension", advice))
        extensions.add("." + bare.lower())
    return tuple(sorted(extensions))


def _patterns(name: str, value: Any) -> Tuple[str, ...]:
    from .braces import expand
    from .globs import check_pattern

    patterns = _texts(name, value)
    for pattern in patterns:
        check_pattern(name, pattern)
    # An empty choice, as in "{,val}", names nothing.
    choices = {
        choice for pattern in patterns for choice in expand(name, pattern) if choice.strip("/")
    }
    for choice in choices.difference(patterns):
        check_pattern(name, choice)
    return tuple(sorted(choices))


def check_flag(name: str, value: Any) -> bool:
    if isinstance(value, str) or value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def count_from(lowest: int) -> Callable[[str, Any], Optional[int]]:
    def check(name: str, value: Any) -> Optional[int]:
        if value is None:
            return None
        if isinstance(value, bool) or not isinstance(value, numbers.Integral):
            raise TypeError(f"{name} must be a whole number or None, not {value!r}")
        if operator.index(value) < lowest:
            raise ValueError(f"{name} must be at least {lowest}, not {value}")
        return operator.index(value)

    return check


def one_of(*choices: Any) -> Callable[[str, Any], Any]:
    def check(name: str, value: Any) -> Any:
        if value not in choices:
            raise ValueError(f"{name} must be one of {repr(choices)[1:-1]}: not {value!r}")
        return value

    return check


def check_seconds(name: str, value: Any) -> Optional[float]:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number of seconds or None, not {value!r}")
    if not float(value) > 0:
        raise ValueError(f"{name} must be above 0, not {value}; None waits for ever")
    return float(value)


def _cache(name: str, value: Any) -> Union[str, bool]:
    if value is None or isinstance(value, bool):
        return bool(value)
    if not isinstance(value, (str, bytes, os.PathLike)):
        raise TypeError(f"{name} must be a file path or True, not {value!r}")
    if not os.fspath(value):
        advice = Text("pass None for no cache", "give a file, or no value for your cache folder")
        raise ValueError(Message(text("{} is an empty path", name), advice))
    return os.path.expanduser(os.fsdecode(value))


def _distributed(name: str, value: Any) -> Any:
    if value is None or isinstance(value, bool):
        return bool(value)
    process_group = getattr(sys.modules.get("torch.distributed"), "ProcessGroup", ())
    if not (is_mpi(value) or isinstance(value, process_group)):
        raise TypeError(
            f'{name} must be True, False, "mpi", or a process group or an mpi4py intracommunicator'
            f" that this rank is in, not {value!r}"
        )
    return value


def is_mpi(distributed: Any) -> bool:
    if isinstance(distributed, str):
        return distributed == "mpi"
    communicator = getattr(sys.modules.get("mpi4py.MPI"), "Intracomm", ())
    return isinstance(distributed, communicator) and bool(distributed)  # COMM_NULL is false


def _mapping(name: str, value: Any) -> Any:
    if value is not None and not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a dict, not {type(value).__name__}")
    return value


def _progress(name: str, value: Any) -> Any:
    if not (value is None or isinstance(value, bool) or callable(value)):
        raise TypeError(f"{name} must be True, False, None or a callable, not {value!r}")
    return value


CHECKS: Mapping[str, Callable[[str, Any], Any]] = {
    "extensions": _extensions,
    "include": _patterns,
    "exclude": _patterns,
    "hidden": check_flag,
    "max_depth": count_from(1),
    "follow_symlinks": check_flag,
    "archives": check_flag,
    "stat": check_flag,
    "trust_extensions": check_flag,
    "on_list_error": one_of("raise", "skip"),
    "walkers": count_from(0),
    "concurrency": count_from(1),
    "stall_timeout": check_seconds,
    "start_method": one_of(None, *multiprocessing.get_all_start_methods()),
    "cache": _cache,
    "refresh": one_of("changed", "never", "all"),
    "distributed": _distributed,
    "storage_options": _mapping,
    "progress": _progress,
}


def parse_options(given: Mapping[str, Any]) -> Options:
    for name in given:
        if name not in CHECKS:
            import difflib

            near = difflib.get_close_matches(name, list(CHECKS), 1)
            hint = f"did you mean {near[0]!r}?" if near else f"they are {', '.join(CHECKS)}"
            raise TypeError(f"{name!r} is not a listing option; {hint}")
    checked = {name: CHECKS[name](Text(name, option(name).flags), given[name]) for name in given}
    selecting = {name: checked.pop(name) for name in Selection._fields if name in checked}
    if selecting.get("archives"):
        encoding = (checked.get("storage_options") or {}).get("metadata_encoding")
        selecting["zip_encoding"] = checked_encoding(encoding)
    return Options(Selection(**selecting), **checked)
