"""The API reference: `sphinx-build -W docs/api docs/api/html`."""

import jaxreg

project = "jaxreg"
release = jaxreg.__version__

extensions = ["sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["templates"]
exclude_patterns = ["html", "templates"]

# Each module's `__all__` says what is public, so a new name needs no entry here.
autosummary_ignore_module_all = False
default_role = "code"
# The docstrings give types and shapes, where most annotations only say `Any`.
autodoc_typehints = "none"
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = False
napoleon_use_rtype = False

html_theme_options = {"page_width": "70em", "sidebar_width": "20em"}
html_copy_source = False
toc_object_entries = False


def setup(app):
    # A named tuple's docstring describes its fields, whose own only give their position.
    app.connect(
        "autodoc-skip-member",
        lambda app, what, name, member, *_: "Alias for field" in str(member.__doc__) or None,
    )
