"""Settings for ``sphinx-build -W docs OUT``, which needs neither torch nor a network."""

import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE / "_ext"), str(HERE.parent)]

from parallel_fs_dataset import __version__  # noqa: E402

project = "parallel_fs_dataset"
version = release = __version__

extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon", "file_links", "pfsd_flags", "signatures"]
highlight_language = "text"

autodoc_mock_imports = ["torch", "torchvision"]
autodoc_member_order = "groupwise"
autodoc_typehints = "none"  # the annotations use private aliases, which would tell a reader nothing
add_module_names = False
maximum_signature_line_length = 100
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = project
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_show_copyright = False
