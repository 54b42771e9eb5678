from pathlib import Path

import pinfold
import pytest
from conftest import REPOSITORY
from support import PNG, model_server, snippets, with_model

EXAMPLES = snippets(REPOSITORY / "docs/python.md")


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_manuals_example_runs(
    example: str, workspace: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    assert "assert" in example
    monkeypatch.chdir(workspace)
    (workspace / "design.png").write_bytes(PNG)
    with model_server(lambda _: "Done.") as url:
        exec(with_model(example, url), {"pinfold": pinfold})
