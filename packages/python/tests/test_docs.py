import re
from pathlib import Path

import pytest
from conftest import REPOSITORY

PAGE = (REPOSITORY / "docs/python.md").read_text()
# The others need a hosted model.
EXAMPLES = [it for it in re.findall(r"(?s)```python\n(.*?)```", PAGE) if "model=" not in it]


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_manuals_example_runs(
    example: str, workspace: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    assert "assert" in example
    monkeypatch.chdir(workspace)
    exec(example, {})
