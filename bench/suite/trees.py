"""Generated repositories, the same on every machine."""

import random
import subprocess
from pathlib import Path

NEEDLE = "rarely_used_symbol"
FILES_A_FOLDER = 10


def repository(scratch: Path, files: int) -> Path:
    """A git repository of source-like files, 8 KiB on average. One in 200 holds the needle."""
    root = scratch / f"tree-{files}"
    if root.exists():
        return root
    draw = random.Random(files)
    words = [
        "".join(draw.choices("abcdefghilmnoprstu_", k=draw.randint(2, 11))) for _ in range(999)
    ]
    lines = [f"    {' '.join(draw.choices(words, k=draw.randint(2, 9)))};\n" for _ in range(9999)]
    root.mkdir()
    for index in range(files):
        folder = root.joinpath(*(f"d{digit}" for digit in str(index // FILES_A_FOLDER)))
        folder.mkdir(parents=True, exist_ok=True)
        text = draw.choices(lines, k=1 + int(draw.expovariate(1 / 180)))
        if index % 200 == 0:
            text.insert(len(text) // 2, f"fn {NEEDLE}() {{}}\n")
        (folder / f"f{index}.{draw.choice(['rs', 'py', 'md', 'json'])}").write_text("".join(text))
    (root / ".gitignore").write_text("target/\n*.log\n")
    subprocess.run(["git", "init", "--quiet", root], check=True)
    return root


def c_sources(folder: Path) -> None:
    """Twenty small files that include the usual headers, and their Makefile."""
    headers = ("math", "pthread", "stdio", "stdlib", "string", "unistd")
    includes = "".join(f"#include <{header}.h>\n" for header in headers)
    folder.mkdir()
    for unit in range(20):
        function = f"int f{unit}(char *s) {{ return puts(s) + atoi(s); }}\n"
        (folder / f"{unit}.c").write_text(includes + function)
    (folder / "Makefile").write_text("all: $(patsubst %.c,%.o,$(wildcard *.c))\n")
