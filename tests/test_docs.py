"""The examples in the README and the manual run as written."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: examples
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (examples := re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_examples_run(page):
    exec("\n".join(EXAMPLES[page]), {})


def test_the_demonstration_reports_three_models(capsys):
    from jaxreg.__main__ import main

    main()
    lines = [line.split() for line in capsys.readouterr().out.splitlines()[-3:]]
    assert [line[0] for line in lines] == ["RidgeCV", "LassoCV", "ElasticNetCV"]
    assert all(float(line[2]) > 0.8 for line in lines)
