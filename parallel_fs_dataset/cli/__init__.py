"""The ``pfsd`` command."""

from .main import main as main
