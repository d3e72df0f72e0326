"""Every public function and estimator shows its formula and an example."""

import inspect

import pytest

import jaxreg

PUBLIC = {
    f"{module.__name__}.{name}": value
    for module in (jaxreg, jaxreg.functional, jaxreg.plot, jaxreg.testing)
    for name in module.__all__
    if inspect.isfunction(value := getattr(module, name)) or hasattr(value, "fit")
}


@pytest.mark.parametrize("name", PUBLIC)
def test_docstring(name):
    text = inspect.cleandoc(PUBLIC[name].__doc__)
    assert "Examples\n--------\n>>> " in text
    assert "``" in text.split("\n---")[0] or name.startswith("jaxreg.plot")
    if inspect.isfunction(PUBLIC[name]):
        described = text[text.index("Parameters\n---") : text.index("Returns\n---")]
        assert [
            one for one in inspect.signature(PUBLIC[name]).parameters if one not in described
        ] == []
