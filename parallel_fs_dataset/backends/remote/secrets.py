"""Keep passwords, keys and tokens out of everything that is shown or saved.

A driver's messages are free text, and a driver may name its options as it likes. So every option
counts as a secret, unless it is known to say only where the data is.
"""

from __future__ import generator_stop

import re
from typing import Any, Iterable, Iterator, Mapping, NamedTuple, Tuple
from urllib.parse import quote, unquote

SECRET_NAME = re.compile(
    r"key|secret|token|passw|passphrase|pwd|credential|auth|sas|sig|cookie|connection_string", re.I
)

_LOCATION_NAME = re.compile(
    r"\.(account_name|cache_storage|endpoint_url|fo|host|path|profile|region_name|target_protocol)$"
)
_WEB = ("http", "https")
_NO_PASSWORD = ("git", "github")  # their URLs read like "owner:repository@revision"
# A password may hold a slash, as AWS's keys do. Digits before a slash are a port.
_LOGIN = re.compile(r"([^/:@]*)(?::([^/]*)|:(?!\d*/)([^@]*))?@")
_SHORT = 4  # a shorter secret is masked only as a whole word


class Url(NamedTuple):
    """One URL, not a chain, with its secrets set apart."""

    shown: str
    user: str = ""
    password: str = ""
    query: str = ""


def split_secrets(url: str) -> Url:
    scheme, separator, rest = url.partition("://")
    if not separator or scheme in (*_NO_PASSWORD, "file") or rest.startswith("arn:"):
        return Url(url)
    user = password = ""
    login = _LOGIN.match(rest)
    if login:
        user, password, rest = login[1], login[2] or login[3] or "", rest[login.end() :]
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
