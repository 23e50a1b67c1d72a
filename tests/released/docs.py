"""Which lines of the surface the user docs show."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FENCED = re.compile(r"^ *```.*?^ *```", re.M | re.S)
SPAN = re.compile(r"(`+)(.+?)\1", re.S)
# These need no mention, since `potato COMMAND --help` lists the options and the docs show the tree as a pattern.
ALWAYS_SHOWN = re.compile(r"potato \w+ [-\w]+$|potato://")


class Text:
    """The words that a page or a passage sets as code."""

    def __init__(self, markdown):
        blocks = "\n".join(FENCED.findall(markdown))
        spans = "\n".join(span for _, span in SPAN.findall(FENCED.sub("", markdown)))
        self.code = f"{blocks}\n{spans}"
        self.first_example = blocks.partition("\n```")[0]
        self.words = {*re.findall(r"\w+", self.code), *re.findall(r"[-\w]+", self.code)}
        assigned = re.findall(r"\w+", " ".join(re.findall(r"^    ([\w, =]+) = ", blocks, re.M)))
        self.members = {*re.findall(r"\w+", spans), *re.findall(r"(?:\.|def )(\w+)", blocks), *assigned}


def passages(page):
    """Each code block, each paragraph, and each row of a table along with the table's header."""
    yield from FENCED.findall(page)
    for paragraph in FENCED.sub("", page).split("\n\n"):
        header, *rows = paragraph.strip().split("\n")
        yield from (header + row for row in rows) if header.startswith("|") else [paragraph]


class Docs:
    """The manual, the README and the examples. `architecture.md` is for contributors, and promises nothing."""

    def __init__(self, root=ROOT):
        paths = [root / "README.md", *(path for path in root.glob("docs/**/*.md") if path.name != "architecture.md")]
        pages = [path.read_text() for path in paths]
        # The tutorial has its reader copy the example plugin, so all that the plugin uses is shown.
        for pattern in ("examples/*.py", "examples/*/src/*/*.py"):
            pages.append("\n".join(f"```\n{path.read_text()}```" for path in root.glob(pattern)))
        self.pages = [Text(page) for page in pages]
        self.passages = [Text(passage) for page in pages for passage in passages(page)]
        self.whole = Text("\n".join(pages))
        self.attributes = set(re.findall(r"\b(?=(\w+\.\w+))", self.whole.code))
        self.rendered = set(re.findall(r"^::: (\S+)", "\n".join(pages), re.M))

    def renders(self, name, module=""):
        """Whether the API reference renders this name, with its signature and members, from the source."""
        return module in self.rendered or any(one.endswith(f".{name}") for one in self.rendered)

    def shows_name(self, name, module=""):
        return name in self.whole.words or self.renders(name, module)

    def shows_call(self, name, module=""):
        """Whether the docs call this name or derive from it."""
        return self.renders(name, module) or bool(re.search(rf"\b{name}\(|class \w+\({name}\)", self.whole.code))

    def shows_member(self, owner, member, module=""):
        """Whether one passage has both the member and its class, or the docs use it as in `reader.schema`."""
        about = [one for one in self.passages if owner in one.words]
        is_shown = bool(about) if member.startswith("__") else any(member in one.members for one in about)
        return is_shown or f"{owner.lower()}.{member}" in self.attributes or self.renders(owner, module)

    def shows_line(self, line):
        """Whether a line about a command, an option, a hook, a code or a variable is shown."""
        if ALWAYS_SHOWN.match(line):
            return True
        if " --json " in line:
            command, key = line.split()[1], line.rpartition(".")[2]
            own_pages = [page for page in self.pages if f"potato {command} " in page.first_example]
            return any({"--json", "to_json", key} <= page.words for page in own_pages)
        word = line.split()[-1]
        return bool({word, "--" + word.replace("_", "-")} & self.whole.words)
