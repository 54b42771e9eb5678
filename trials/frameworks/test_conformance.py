"""The suites that LangChain and Pydantic AI ship for backends, run from their packages."""

import shutil
from collections.abc import Awaitable, Callable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests
from pinfold import AsyncSandbox, deepagents, pydantic_ai
from pydantic_ai.workspaces import WorkspaceRef
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

# The suite holds `BaseSandbox`'s own methods to what they did before deepagents 0.7. An adapter
# that brought back relative paths would defeat deepagents' `deny` rules.
CHANGED_IN_0_7 = {
    "test_write_existing_file_fails": "`write` overwrites",
    "test_glob_with_directories": "`glob` gives only files",
    "test_glob": "`glob` gives absolute paths",
    "test_glob_basic_pattern": "`glob` gives absolute paths",
    "test_glob_hidden_files_explicitly": "`glob` gives absolute paths",
    "test_glob_with_character_class": "`glob` gives absolute paths",
    "test_glob_with_question_mark": "`glob` gives absolute paths",
}


class TestDeepagents(SandboxIntegrationTests):  # type: ignore[misc]
    @pytest.fixture(autouse=True)
    def outdated(self, request: pytest.FixtureRequest) -> None:
        reason = CHANGED_IN_0_7.get(request.node.originalname)
        if reason and not version("deepagents").startswith("0.6."):
            request.applymarker(
                pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)
            )

    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, tmp_path_factory: pytest.TempPathFactory) -> Iterator[object]:
        with deepagents.PinfoldBackend(tmp_path_factory.mktemp("workspace")) as backend:
            yield backend


class TestPydanticAI(WorkspaceBackendSuite):
    @pytest.fixture
    def anyio_backend(self) -> str:
        return "asyncio"

    @pytest.fixture(params=[{}, {"draft": "a"}, {"draft": "a", "backend": "landlock"}], ids=str)
    def options(self, request: pytest.FixtureRequest) -> Any:
        return request.param

    @pytest.fixture
    def fresh_backend(self, tmp_path: Path, options: Any) -> Callable[[], Any]:
        return lambda: pydantic_ai.PinfoldBackend(tmp_path, **options)

    @pytest.fixture
    def backend(self, fresh_backend: Callable[[], object]) -> Any:
        return fresh_backend()

    @pytest.fixture
    def attach_backend(self, tmp_path: Path, options: Any) -> Callable[[WorkspaceRef], Any]:
        return lambda ref: pydantic_ai.PinfoldBackend(tmp_path, ref=ref, **options)

    @pytest.fixture
    def destroy_environment(self, tmp_path: Path) -> Callable[[Any], Awaitable[None]]:
        async def destroy(backend: pydantic_ai.PinfoldBackend) -> None:
            if draft := (await backend.sandbox()).draft:
                await backend.close()
                async with AsyncSandbox(tmp_path) as outside:
                    await outside.drop_draft(draft)
            else:
                shutil.rmtree(tmp_path)

        return destroy
