"""Directives that describe ``pfsd`` from its argument parsers, so that each text stands once."""

import argparse
import re
from typing import Dict, Iterable, List

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.util.docutils import SphinxDirective

from parallel_fs_dataset.cli.flags import OPTION_PREFIX
from parallel_fs_dataset.cli.main import load_command

# Help texts are not markup, so flags and commands are found by their shape.
_CODE = re.compile(r"`([^`]+)`|(?<![\w-])(--?[a-z][\w-]*)")


def _with_code(text: str) -> List[nodes.Node]:
    parts = _CODE.split(text)
    return [
        nodes.literal(text=part) if number % 3 else nodes.Text(part)
        for number, part in enumerate(parts)
        if part
    ]


def _paragraph(text: str) -> nodes.paragraph:
    return nodes.paragraph("", "", *_with_code(text))


def _usage(action: argparse.Action) -> str:
    value = "" if action.nargs == 0 else action.metavar or action.dest.upper()
    value = f"[{value}]" if action.nargs == "?" else value
    return f"{', '.join(action.option_strings)} {value}".strip()


def _definitions(actions: Iterable[argparse.Action]) -> nodes.definition_list:
    items = nodes.definition_list(classes=["simple"])
    for action in actions:
        text = action.help if action.help.endswith(".") else action.help + "."
        if action.dest.startswith(OPTION_PREFIX):
            text += f" Sets `{action.dest[len(OPTION_PREFIX) :]}`."
        term = nodes.term("", "", nodes.literal(text=_usage(action)))
        items += nodes.definition_list_item("", term, nodes.definition("", _paragraph(text)))
    return items


def _listing_flags(parser: argparse.ArgumentParser) -> Dict[str, argparse.Action]:
    return {
        action.option_strings[-1]: action
        for action in parser._actions
        if action.dest.startswith(OPTION_PREFIX)
    }


class Command(SphinxDirective):
    """``.. pfsd-command:: NAME`` gives a command's description, examples and own flags."""

    required_arguments = 1

    def run(self) -> List[nodes.Node]:
        _, parser = load_command(self.arguments[0])
        summary, *blocks = parser.description.split("\n\n")
        shared = _listing_flags(parser).values()
        common = ("help", "verbose")
        own = [one for one in parser._actions if one not in shared and one.dest not in common]
        return [
            _paragraph(summary),
            *(nodes.literal_block(text=block.strip()) for block in blocks),
            _definitions(own),
        ]


class ListingFlags(SphinxDirective):
    """``.. pfsd-listing-flags::`` gives the flags that the commands share."""

    def run(self) -> List[nodes.Node]:
        return [_definitions(_listing_flags(load_command("list")[1]).values())]


def setup(app: Sphinx) -> None:
    app.add_directive("pfsd-command", Command)
    app.add_directive("pfsd-listing-flags", ListingFlags)
