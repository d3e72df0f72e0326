"""Imports point downwards, and heavy or optional libraries are imported only when used."""

import ast
from pathlib import Path

import pytest

from tests.support import run_python

PACKAGE = Path(__file__).parents[1] / "jaxreg"
# Lowest first. Layers in one tuple may not import each other. Top modules are below them all.
LAYERS = [
    ("_runtime",),
    ("datafits", "penalties"),
    ("_design",),
    ("_objective",),
    ("_solvers",),
    ("_terms",),
    ("_path",),
    ("_homotopy",),
    ("_problems",),
    ("_ridge",),
    ("_derivatives", "_selection"),
    ("_inputs",),
    ("_estimators", "functional"),
    ("plot",),
]
MODULES = [path for path in sorted(PACKAGE.rglob("*.py")) if not path.match("jaxreg/__*__.py")]


def layer(name):
    return next((level for level, names in enumerate(LAYERS) if name in names), -1)


def imported(path):
    """Yield the part of the package that each import names."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), "Imports are absolute."
            for alias in node.names:
                parts = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                if parts[0] == "jaxreg":
                    yield parts[1]


@pytest.mark.parametrize("path", MODULES, ids=lambda path: str(path.relative_to(PACKAGE)))
def test_imports_point_downwards(path):
    own = path.relative_to(PACKAGE).parts[0]
    for name in imported(path):
        assert (PACKAGE / name).is_dir() or (PACKAGE / f"{name}.py").is_file(), name
        assert name == own or layer(name) < layer(own) or own == "testing.py", name


def test_a_fit_imports_nothing_optional():
    code = """
import sys, jaxreg
jaxreg.RidgeCV().fit([[0], [1], [3]], [0, 1, 2])
print(*{"matplotlib", "optax", "pandas", "sklearn", "tqdm"} & sys.modules.keys())
"""
    assert run_python(code).split() == []
