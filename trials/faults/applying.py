"""`pinfold draft apply` is killed at a random moment, and the user goes on editing."""

import os
import shutil
import subprocess
import time
from collections import Counter

from .checks import PATIENCE, expect
from .scene import Scene

ROUNDS = 30
FILES = [f"d{number % 4}/f{number}" for number in range(24)]
GIT = "git -c user.name=A -c user.email=a@example.com -c maintenance.auto=false"

Texts = dict[str, str]


def shell(scene: Scene, script: str) -> str:
    ran = scene.run(["bash", "-ec", script])
    expect(ran.returncode == 0, ran)
    return ran.stdout


def texts(scene: Scene) -> Texts:
    files = (it for it in scene.workspace.glob("d*/*") if not it.name.startswith("."))
    return {str(it.relative_to(scene.workspace)): it.read_text() for it in files}


def edit(all_texts: Texts, names: list[str], line: str) -> Texts:
    """Each editor has a line of its own in every file."""
    return all_texts | {name: all_texts[name].replace(f"{line}\n", f"{line}!\n") for name in names}


def user_edits(scene: Scene, names: list[str], line: str) -> list[str]:
    names = scene.draw.sample(names, 6)
    shell(scene, f"sed -i 's/^{line}$/{line}!/' {' '.join(names)}")
    return names


def diverge(scene: Scene) -> tuple[list[str], Texts]:
    """Returns the files that both sides keep, and all files as a whole apply leaves them."""
    shutil.rmtree(scene.workspace)
    for name in FILES:
        path = scene.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"before\n{name} 1\ndraft\n{name} 2\nafter\n")
    shell(scene, f"git init -q; git add -A; {GIT} commit -qm base")

    deleted, moved, *kept = scene.draw.sample(FILES, len(FILES))
    merged = edit(texts(scene), kept[:18], "draft")
    merged["d9/moved"], merged["d0/new"] = merged.pop(moved), "new\n"
    del merged[deleted]
    work = f"""sed -i 's/^draft$/draft!/' {" ".join(kept[:18])}; mkdir d9; mv {moved} d9/moved
        rm {deleted}; git add -A; {GIT} commit -qm draft; echo new > d0/new"""
    scene.succeed("exec", "--draft=d", "--", "bash", "-ec", work)
    merged = edit(merged, user_edits(scene, kept, "before"), "before")
    shell(scene, f"{GIT} commit -qam user")
    return kept, merged


def start(scene: Scene, apply: list[str], *, until_it_writes: bool) -> "subprocess.Popen[bytes]":
    """An apply puts its whole job on the disk before its first write."""
    store = max(scene.home.glob(".local/state/pinfold/drafts/*/named/d"), key=os.path.getmtime)
    host = subprocess.Popen(apply, cwd=scene.workspace, stdout=subprocess.DEVNULL)
    while until_it_writes and host.poll() is None and not (store / "job.json").exists():
        time.sleep(0.001)
    return host


def killed_apply(scene: Scene) -> str:
    apply = [scene.command("draft")[0], "draft", "apply", "d", "--yes"]
    diverge(scene)
    began = time.monotonic()
    host, planned = start(scene, apply, until_it_writes=True), time.monotonic()
    expect(host.wait(PATIENCE) == 0, "an apply fails with no kill")
    planning, writing, seen = planned - began, time.monotonic() - planned, Counter[str]()

    for turn in range(ROUNDS):
        kept, merged = diverge(scene)
        users, is_late = texts(scene), turn % 5 > 0
        host = start(scene, apply, until_it_writes=is_late)
        time.sleep(scene.draw.uniform(0, writing if is_late else planning))
        host.kill()
        host.wait(PATIENCE)
        scene.expect_nothing_left()

        found = texts(scene)
        state = "before" if found == users else "after" if found == merged else "amid"
        when = f"in round {turn}, killed {state} its writes"
        torn = [it for it in found if found[it] not in (users.get(it), merged.get(it))]
        expect(not torn, f"{when}, these are torn: {torn}")
        seen[f"{state} its writes"] += 1
        if state != "before" and scene.draw.random() < 0.3:
            scene.succeed("undo", "--yes")
            expect(texts(scene) == users, f"{when}, undo does not leave the user's files")
            seen["then undone"] += 1

        merged = edit(merged, user_edits(scene, kept, "after"), "after")
        ran = scene.run(apply)
        expect(ran.returncode == 0, f"{when}: {ran}")
        expect(texts(scene) == merged, f"{when}, an edit is lost")
        history = shell(scene, "git fsck --no-dangling; git log --format=%s; git diff --cached")
        expect(history == "draft\nuser\nbase\n", f"{when}, git has {history}")
        expect(not scene.leftovers(), f"{when}, these are left: {scene.leftovers()}")
    expect(seen["amid its writes"], "no kill fell amid the writes")
    return f"{dict(seen)}; the next apply brought every edit and commit, once"
