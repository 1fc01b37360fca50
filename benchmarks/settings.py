"""How large the benchmarks are. ``python -m benchmarks`` sets these before it forks."""

scale = 1.0  # multiplies every number of files
rounds = 0  # if not 0, replaces each benchmark's own number of rounds
release = ""  # the folder of an earlier, built copy of the package
chart = ""  # where to draw the first listing benchmark


def scaled(count: int, least: int = 1) -> int:
    return max(least, round(count * scale))
