"""Sums over the rows of a tall X."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxreg._design import compiled as compiled_design
from jaxreg._design.data import make_design
from tests.support import assert_close


@pytest.mark.parametrize("rows", [slice(4, 71), np.arange(67) * 3 // 2], ids=["run", "gaps"])
def test_a_loop_over_uneven_blocks_gives_the_whole_products(monkeypatch, rows):
    for name, value in {"_BLOCK_ENTRIES": 0, "_LEAST_ROWS": 8, "_PANEL_COLUMNS": 2}.items():
        monkeypatch.setattr(compiled_design, name, value)
    monkeypatch.delattr(compiled_design.DenseDesign, "products")
    rng = np.random.default_rng(0)
    X, root, right = rng.normal(size=(101, 7)) + 1e6, rng.random(67), rng.normal(size=(2, 67))
    with jax.enable_x64(True):
        design = make_design(jnp.asarray(X), np.ones(101), False).shifted(X[0], None, rows)
        gram, product = jax.device_get(design.products(rows, root, right))
    Z = (X[rows] - X[0]) * root[:, None]
    assert_close(gram, Z.T @ Z, 1e-14)
    assert_close(product, right @ Z, 1e-14)
