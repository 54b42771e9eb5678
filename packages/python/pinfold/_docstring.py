"""A function's description and its parameters', in Google's, NumPy's or Sphinx's style."""

import re

_SECTION = re.compile(
    r"^(?:(?:Args|Arguments|Parameters|Returns|Raises|Yields)(?::$|\n-{3,}$)|:\w+[^:\n]*:(?!`))",
    re.MULTILINE,
)
_DEEPER_LINES = r"(?:\n(?P=indent)[ \t]+.*)*"
_PARAMETER_STYLES = (
    # The section's body, then an entry in it.
    (
        r"^(?:Args|Arguments|Parameters):\n((?:[ \t]+.*\n?|\n)*)",
        rf"^(?P<indent>[ \t]+)(?P<name>\w+)(?: *\(.*?\))?:(?P<text>.*{_DEEPER_LINES})",
    ),
    (
        r"^Parameters\n-{3,}\n((?:(?!\w+\n-{3,}).*\n?)*)",
        rf"^(?P<indent>)(?P<name>\w+)(?: *:.*)?(?P<text>{_DEEPER_LINES})",
    ),
    (
        r"(?s)(.*)",
        rf"^(?P<indent>):param (?:[^:\n]* )?(?P<name>\w+):(?P<text>.*{_DEEPER_LINES})",
    ),
)


def description(docstring: str) -> str:
    """What comes before the first section, with each paragraph on one line."""
    paragraphs = _SECTION.split(docstring)[0].strip().split("\n\n")
    return "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)


def parameters(docstring: str) -> dict[str, str]:
    return {
        found["name"]: " ".join(found["text"].split())
        for section, entry in _PARAMETER_STYLES
        for body in re.findall(section, docstring, re.MULTILINE)
        for found in re.finditer(entry, body, re.MULTILINE)
    }
