"""One run's results: read from the output of run.sh, and kept as JSON."""

import json
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

VERSION = 1


@dataclass
class Findings:
    """What one backend did."""

    # The suite's cases, as `module::case`.
    passed: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    # Doctor's word on each promise: the worst, if the users differ.
    probes: dict[str, str] = field(default_factory=dict)


@dataclass
class Record:
    system: str = ""
    users: str = ""
    backends: dict[str, Findings] = field(default_factory=dict)

    def updated_by(self, part: "Record") -> "Record":
        if (part.system, part.users) != (self.system, self.users):
            raise ValueError("the recorded results are from another system: run every case")
        for backend, new in part.backends.items():
            old = self.backends.setdefault(backend, Findings())
            old.passed = sorted(set(old.passed) - set(new.failed) | set(new.passed))
            old.failed = sorted(set(old.failed) - set(new.passed) | set(new.failed))
            old.probes.update(new.probes)
        return self

    def save(self, path: Path) -> None:
        path.write_text(json.dumps({"version": VERSION, **asdict(self)}, indent=1) + "\n")

    @staticmethod
    def load(path: Path) -> "Record":
        stored = json.loads(path.read_text())
        if stored["version"] != VERSION:
            raise ValueError(f"{path} is in another format")
        backends = {name: Findings(**found) for name, found in stored["backends"].items()}
        return Record(stored["system"], stored["users"], backends)

    @staticmethod
    def parse(output: str) -> "Record":
        sections = re.findall(r"@@ (\w+) ?(\w*)\n(.*?)(?=^@@ |\Z)", output, re.M | re.S)
        if not sections or sections[-1][0] != "end":
            raise ValueError("the run ended early")
        record = Record()
        for kind, backend, text in sections[:-1]:
            if kind == "system":
                record.system, user = text.splitlines()
                record.users = "root and an ordinary user" if user == "0" else "an ordinary user"
                continue
            findings = record.backends.setdefault(backend, Findings())
            if kind == "doctor":
                read_doctor(text, findings)
            else:
                read_suite(text, backend, findings)
        return record


def read_doctor(text: str, findings: Findings) -> None:
    report, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
    for promise in report["promises"]:
        if findings.probes.get(promise["name"], "holds") == "holds":
            findings.probes[promise["name"]] = promise["status"]


def read_suite(text: str, backend: str, findings: Findings) -> None:
    started = set(re.findall(r"^test (\S+) \.\.\. ", text, re.M))
    failed = set(re.findall(r"^---- (\S+) stdout ----$", text, re.M))
    summary = f" {len(started - failed)} passed; {len(failed)} failed; 0 ignored;"
    if summary not in text:
        raise ValueError(f"the suite's summary for {backend} does not say{summary}")
    findings.passed = sorted(name.replace(f"::{backend}::", "::") for name in started - failed)
    findings.failed = sorted(name.replace(f"::{backend}::", "::") for name in failed)
