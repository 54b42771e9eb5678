"""The official MCP client breaks and repairs a published project through `pinfold mcp`.

Run it with the interpreter that `scripts/test` sets up:

    target/test-python/bin/python trials/mcp_project.py target/debug/pinfold
"""

import asyncio
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from mcp import Client, StdioServerParameters
from mcp.types import TextContent

PROJECT = "more-itertools==10.5.0"
MODULE = "more_itertools/recipes.py"
RIGHT = "    return list(islice(iterable, n))"
WRONG = "    return list(islice(iterable, n + 1))"
REPAIR = f"--- a/{MODULE}\n+++ b/{MODULE}\n@@ -1 +1 @@\n-{WRONG}\n+{RIGHT}\n"


def fetch(folder: Path) -> Path:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"]
    subprocess.run([*pip, "--no-binary", "more-itertools", "--dest", folder, PROJECT], check=True)
    subprocess.run(["tar", "-xf", next(folder.glob("*.tar.gz"))], cwd=folder, check=True)
    return next(path for path in folder.iterdir() if path.is_dir())


def expect(step: str, holds: bool, evidence: object) -> None:
    if not holds:
        sys.exit(f"FAILED {step}: {evidence}")
    print(f"ok     {step}")


async def work_on(client: Client) -> None:
    async def call(tool: str, **arguments: object) -> str:
        result = await client.call_tool(tool, arguments)
        text = "".join(part.text for part in result.content if isinstance(part, TextContent))
        return f"error: {text}" if result.is_error else text

    async def run_tests(step: str, *, should_pass: bool) -> None:
        command = "python3 -B -m unittest --failfast tests.test_recipes"
        run = json.loads(await call("bash", command=command))
        verdict = run["stderr"].strip().splitlines()[-1]
        expected = "OK" if should_pass else "FAILED"
        expect(f"{step}: {verdict}", verdict.startswith(expected), run)

    found = await call("glob", pattern="**/recipes.py")
    expect("glob finds the module", found == MODULE, found)
    found = await call("grep", pattern=r"^def take\(", glob="*.py", output_mode="content")
    expect("grep finds the function", found.startswith(f"{MODULE}:"), found)
    source = await call("read_file", path=MODULE, offset=int(found.split(":")[1]), limit=20)
    expect("read_file shows its body", RIGHT in source, source)
    await run_tests("its tests pass as published", should_pass=True)

    edited = await call("edit_file", path=MODULE, old_string=RIGHT, new_string=WRONG)
    expect("edit_file breaks it", edited.startswith("Replaced 1 occurrence"), edited)
    await run_tests("its tests fail", should_pass=False)

    patched = await call("apply_patch", patch=REPAIR)
    expect("apply_patch repairs it", patched.endswith(f"M {MODULE} (+1 -1)"), patched)
    await run_tests("its tests pass again", should_pass=True)


async def main(binary: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        project = fetch(Path(folder))
        before = (project / MODULE).read_bytes()
        command = str(Path(binary).resolve())
        server = StdioServerParameters(command=command, args=["mcp"], cwd=project)
        async with Client(server) as client:
            await work_on(client)
        expect("the module is back byte for byte", (project / MODULE).read_bytes() == before, "")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
