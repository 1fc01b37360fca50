"""Keep passwords, keys and tokens out of everything that is shown or saved.

A driver's messages are free text, and a driver may name its options as it likes. So every option
counts as a secret, unless it is known to say only where the data is.
"""

from __future__ import generator_stop

import re
from typing import Any, Iterable, Iterator, Mapping, NamedTuple, Optional, Tuple
from urllib.parse import quote, unquote

SECRET_NAME = re.compile(
    r"key|secret|token|passw|passphrase|pwd|credential|auth|sas|sig|cookie|connection_string", re.I
)

_LOCATION_NAME = re.compile(
    r"\.(account_name|cache_storage|endpoint_url|fo|host|path|profile|region_name|target_protocol)$"
)
_WEB = ("http", "https")
_NO_PASSWORD = ("git", "github")  # their URLs read like "owner:repository@revision"
_NO_PORT = ("s3", "s3a")
_HOST = re.compile(r"(\[[^\]]*\]|[^:]*)(:\d+)?")
_SURELY_A_HOST = re.compile(r"\[.*\]|\d+(\.\d+){3}|localhost")
_MAYBE_A_HOST = re.compile(r"@([^/@]*[.:]|localhost)")
_SHORT = 4  # a shorter secret is masked only as a whole word


class Url(NamedTuple):
    """One URL, not a chain, with its secrets set apart."""

    shown: str
    user: str = ""
    password: str = ""
    query: str = ""
    is_ambiguous: bool = False  # the password cannot be told from the rest, so nothing is shown


def _login_end(scheme: str, rest: str) -> Optional[int]:
    """Return the position of the "@" that ends the login, -1 if there is none, or None if unsure.

    A password may hold "/" and "@", and a path may hold "@". So "a:1/b@c" may be a host with a port
    and a path, or a login and a host. To guess wrongly would show a password.
    """
    authority, _, path = rest.partition("/")
    _, at, host_and_port = authority.rpartition("@")
    if ":" not in authority or "@" not in path:
        return authority.rfind("@")
    host = _HOST.fullmatch(host_and_port)
    if not host or (host[2] and scheme in _NO_PORT):
        return rest.index("@") if rest.count("@") == 1 else None
    is_likely = ("." in host[1] or (at and host[2])) and not _MAYBE_A_HOST.search(path)
    return authority.rfind("@") if is_likely or _SURELY_A_HOST.fullmatch(host[1]) else None


def split_secrets(url: str) -> Url:
    scheme, separator, rest = url.partition("://")
    if not separator or scheme in (*_NO_PASSWORD, "file", "zip", "tar") or rest.startswith("arn:"):
        return Url(url)
    end = _login_end(scheme, rest)
    if end is None:
        return Url(f"{scheme}://***", password=rest, is_ambiguous=True)
    user, _, password = rest[: max(end, 0)].partition(":")
    rest = rest[end + 1 :]
    place, _, query = rest.partition("?")
    names = re.findall(r"([^&=/]+)=", query)
    if scheme not in _WEB and not any(map(SECRET_NAME.search, names)):
        place, query = rest, ""
    # On the web a token often stands as the user, and on S3 the user is an access key.
    named = f"{user}@" if user and scheme not in (*_WEB, "s3", "s3a") else ""
    return Url(f"{scheme}://{named}{place}", user, password, query)


def leaves(value: Any, name: str = "") -> Iterator[Tuple[str, Any]]:
    """Yield each value in nested options, with its dotted name."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from leaves(item, f"{name}.{key}")
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from leaves(item, name)
    else:
        yield name, value


def _secrets_in_url(text: str) -> Iterator[str]:
    url = split_secrets(text)
    if f"://{url.user}@" not in url.shown:
        yield url.user
    yield from (url.password, url.query)
    for name, _, value in (pair.partition("=") for pair in url.query.split("&")):
        if SECRET_NAME.search(name):
            yield value


def _secrets_in_options(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in leaves(options):
        text = value.decode("latin-1") if isinstance(value, bytes) else value
        if isinstance(text, str):
            yield from _secrets_in_url(text)
            if not _LOCATION_NAME.search(name):
                yield text
                # "Bearer TOKEN", "AccountName=a;AccountKey=KEY"
                yield from re.findall(r"[ =]([^ ;&]{8,})", text)


class Secrets:
    def __init__(self, urls: Iterable[str], options: Mapping[str, Any]) -> None:
        found = set(_secrets_in_options(options)).union(*map(_secrets_in_url, urls))
        variants = set()
        for text in filter(None, found):
            variants |= {text, unquote(text), quote(text, "", errors="replace"), repr(text)[1:-1]}
        self._patterns = [
            re.escape(text) if len(text) >= _SHORT else rf"(?<!\w){re.escape(text)}(?!\w)"
            for text in sorted(variants, key=len, reverse=True)
        ]

    def mask(self, text: str) -> str:
        return re.sub("|".join(self._patterns), "***", text) if self._patterns else text
