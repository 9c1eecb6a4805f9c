"""Build with `sphinx-build -W docs OUT`. That runs the tutorials, unless given `-D nb_execution_mode=off`."""

import inspect
import os
import re
import shutil
from pathlib import Path

from sphinx.util import logging

import ebayes

DOCS = Path(__file__).parent

project = "ebayes"
author = "The ebayes developers"
release = ebayes.__version__

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
# The files in from_r/ are parts of from_r.md.
exclude_patterns = ["_build", "from_r/*", "**/.ipynb_checkpoints"]
templates_path = ["_templates"]
default_role = "literal"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

# These classes differ from a function only in case, which some file systems ignore.
autosummary_filename_map = {name: f"{name}-class" for name in ("ebayes.get.Model", "ebayes.stats.Voom")}
autodoc_typehints = "none"
autodoc_member_order = "bysource"
napoleon_google_docstring = False
napoleon_use_param = False
# Returns sections are prose that lists the slots written, and not pairs of a name and a type.
napoleon_custom_sections = [("Returns", "notes_style")]

nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_output_stderr = "remove"
# Kernels inherit this. Under any other backend the tutorials would run and show no figure.
os.environ["MPLBACKEND"] = "module://matplotlib_inline.backend_inline"

html_theme = "sphinx_book_theme"
html_title = project
html_show_copyright = False


def copy_tutorials(app, config):
    """Sphinx reads nothing outside its own folder."""
    shutil.rmtree(DOCS / "tutorials", ignore_errors=True)
    (DOCS / "tutorials").mkdir()
    for notebook in (DOCS.parent / "tutorials").glob("*.ipynb"):
        shutil.copy2(notebook, DOCS / "tutorials")


def follow_tutorials(app, docname, source):
    """Links between pages and tutorials are written to work in the repository."""
    source[0] = source[0].replace("](../docs/", "](../")
    source[0] = re.sub(r"\]\(((?:\.\./)*)\.\./tutorials/", r"](\1tutorials/", source[0])


def check_api_is_complete(app, env):
    documented = env.get_domain("py").objects
    for module in (ebayes, ebayes.tl, ebayes.pp, ebayes.get, ebayes.pl, ebayes.datasets, ebayes.stats):
        for name, member in inspect.getmembers(module, callable):
            aliases = {f"{module.__name__}.{name}", f"ebayes.{name}" if member is getattr(ebayes, name, None) else ""}
            if not name.startswith("_") and not aliases & documented.keys():
                logging.getLogger(__name__).warning(f"{module.__name__}.{name} is missing from api.md")


def setup(app):
    app.connect("config-inited", copy_tutorials)
    app.connect("source-read", follow_tutorials)
    app.connect("env-check-consistency", check_api_is_complete)
