"""Make plain links to files work in the built manual.

Pages link to each other as `text <page.rst#heading>`_, which works wherever the files are read as
they are. Sphinx's own roles would not. This turns such a link into one to the built page, and a
link to any other file of the project into a download. ``tests/test_docs.py`` checks the targets.
"""

import os
from pathlib import Path

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx


def rewrite_links(app: Sphinx, doctree: nodes.document) -> None:
    # A page may be a symbolic link to a file at the project's root. Its links start there.
    pages = {Path(app.env.doc2path(name)).resolve(): name for name in app.env.found_docs}
    source = Path(app.env.doc2path(app.env.docname))
    for link in list(doctree.findall(nodes.reference)):
        path, mark, heading = link.get("refuri", "").partition("#")
        if not path or ":" in path:
            continue
        target = (source.resolve().parent / path).resolve()
        if target in pages:
            page = app.builder.get_relative_uri(app.env.docname, pages[target])
            link.attributes.update(refuri=page + mark + heading, internal=True)
        else:
            file = os.path.relpath(target, source.parent)
            link.replace_self(addnodes.download_reference("", "", *link.children, reftarget=file))


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", rewrite_links, priority=400)  # before downloads are collected
