"""The exit codes, and the exceptions that lead to one without being failures."""

COMPLETE = 0
FAILED = 1
USAGE = 2
SKIPPED = 3
# As a shell reports SIGINT, SIGPIPE and SIGTERM.
INTERRUPTED = 130
CLOSED_PIPE = 141
TERMINATED = 143


class UsageError(Exception):
    """The command line cannot work, whatever the storage holds."""


class ClosedPipeError(Exception):
    """The output's reader has gone. This is not an OSError, which would look like a storage's."""
