"""Show each class's real arguments, which the stand-in for torch's base classes hides."""

import inspect
from typing import Any, Optional, Tuple

from sphinx.application import Sphinx
from sphinx.util.inspect import DefaultValue


def _plain(parameter: inspect.Parameter) -> inspect.Parameter:
    default = parameter.default
    if inspect.isfunction(default):
        default = DefaultValue(default.__name__.lstrip("_"))
    return parameter.replace(annotation=parameter.empty, default=default)


def from_init(
    app: Sphinx, what: str, name: str, kind: Any, options: Any, signature: Any, returns: Any
) -> Optional[Tuple[str, None]]:
    if what != "class" or signature != "(*args, **kwargs)":
        return None
    _, *parameters = inspect.signature(kind.__init__).parameters.values()
    return str(inspect.Signature(list(map(_plain, parameters)))), None


def setup(app: Sphinx) -> None:
    app.connect("autodoc-process-signature", from_init)
