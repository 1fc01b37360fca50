"""Put a sample's path into an error's message, which is all that a DataLoader passes on."""

_MOST_PATHS = 4


def with_note(error: Exception, note: str) -> Exception:
    """Return the error with the note in its message or, if it cannot take one, a RuntimeError."""
    # A StopIteration would pass for the end of the data.
    if not isinstance(error, StopIteration):
        before = str(error)
        if isinstance(error, OSError) and error.strerror:
            error.strerror = f"{error.strerror} ({note})"
        elif isinstance(error, UnicodeError) and hasattr(error, "reason"):
            error.reason = f"{error.reason} ({note})"
        elif len(error.args) <= 1 and all(isinstance(argument, str) for argument in error.args):
            error.args = (f"{error.args[0]} ({note})" if error.args else note,)
        else:
            error.args = (*error.args, note)
        if str(error) != before:
            return error
    wrapped = RuntimeError(f"{type(error).__name__}: {error} ({note})")
    wrapped.__cause__ = error
    return wrapped


def naming(error: Exception, *paths: str) -> Exception:
    """Return the error with a path in its message, unless one of them is there already."""
    message = str(error)
    named = any(path in message or repr(path) in message for path in paths)
    if named and not isinstance(error, StopIteration):
        return error
    shown = list(map(repr, paths[:_MOST_PATHS]))
    shown += [f"{len(paths) - _MOST_PATHS:,} more"] * (len(paths) > _MOST_PATHS)
    return with_note(error, "in " + " and ".join(shown))
