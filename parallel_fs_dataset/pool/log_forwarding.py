"""Carry a worker's log records and warnings to the parent's ``logging`` and ``warnings``.

They travel with the worker's next result, and are replayed in the thread that asked for it.
"""

import collections
import contextlib
import logging
import pickle
import warnings
from typing import Any, Deque, Dict, Iterator

from ..errors import Text
from . import cpython

_waiting: Deque[bytes] = collections.deque()
_warned_already: Dict[Any, Any] = {}


def _loggers() -> Iterator[logging.Logger]:
    yield logging.root
    for logger in list(logging.root.manager.loggerDict.values()):
        if isinstance(logger, logging.Logger):
            yield logger


def logging_levels() -> Dict[str, int]:
    return {
        "" if logger is logging.root else logger.name: logger.level
        for logger in _loggers()
        if logger.level or logger is logging.root
    }


class _Capture(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        with contextlib.suppress(Exception):
            self.format(record)  # sets message and exc_text
            plain = (str, int, float, type(None))
            fields = {
                name: value if isinstance(value, plain) else repr(value)
                for name, value in vars(record).items()
            }
            fields.update(msg=record.message, args=None, exc_info=None)
            _waiting.append(pickle.dumps(fields))


def _capture_warning(message: Any, category: type, filename: str, line: int, *_: Any) -> None:
    words = next((word for word in message.args if isinstance(word, Text)), str(message))
    for kind in category.__mro__:  # the nearest that pickles
        with contextlib.suppress(Exception):
            _waiting.append(pickle.dumps((words, kind, filename, line)))
            return


def install(levels: Dict[str, int]) -> None:
    """In a worker: capture everything, and leave the inherited handlers to the parent."""
    cpython.renew_logging_lock()
    for logger in _loggers():
        logger.handlers, logger.propagate = [], True
    logging.root.addHandler(_Capture())
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)
    warnings.simplefilter("default")  # the parent's filters decide
    warnings.showwarning = _capture_warning  # type: ignore[assignment]


def collect() -> bytes:
    notices = []
    with contextlib.suppress(IndexError):
        while _waiting:
            notices.append(_waiting.popleft())
    return pickle.dumps(notices) if notices else b""


def replay(collected: bytes) -> None:
    for notice in map(pickle.loads, pickle.loads(collected) if collected else ()):
        if isinstance(notice, dict):
            logger = logging.getLogger(None if notice["name"] == "root" else notice["name"])
            if logger.isEnabledFor(notice["levelno"]):
                logger.handle(logging.makeLogRecord(notice))
        else:
            message, category, filename, line = notice
            registry = _warned_already.setdefault(filename, {})
            warnings.warn_explicit(message, category, filename, line, registry=registry)
