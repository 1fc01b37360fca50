"""One module for each command, with ``HELP``, ``add_arguments`` and ``run``."""
