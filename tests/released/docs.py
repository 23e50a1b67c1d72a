"""Which lines of the surface the user docs show."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
FENCED = re.compile(r"^ *```.*?^ *```", re.M | re.S)
# These need no mention, since `potato COMMAND --help` lists the options and the docs show the tree as a pattern.
ALWAYS_SHOWN = re.compile(r"potato \w+ [-\w]+$|potato://")


class Text:
    """The words that a page sets as code."""

    def __init__(self, markdown):
        blocks = "\n".join(FENCED.findall(markdown))
        spans = "\n".join(re.findall(r"`([^`]+)`", FENCED.sub("", markdown)))
        self.code = f"{blocks}\n{spans}"
        self.first_example = blocks.partition("\n```")[0]
        self.words = {*re.findall(r"\w+", self.code), *re.findall(r"[-\w]+", self.code)}
        assigned = re.findall(r"\w+", " ".join(re.findall(r"^    ([\w, =]+) = ", blocks, re.M)))
        self.members = {*re.findall(r"\w+", spans), *re.findall(r"(?:\.|def )(\w+)", blocks), *assigned}


class Docs:
    """The manual, the README and the examples. `architecture.md` is for contributors, and promises nothing."""

    def __init__(self, root=ROOT):
        paths = [root / "README.md", *(path for path in root.glob("docs/**/*.md") if path.name != "architecture.md")]
        pages = [path.read_text() for path in paths]
        # The tutorial has its reader copy the example plugin, so all that the plugin uses is shown.
        for pattern in ("examples/*.py", "examples/*/src/*/*.py"):
            pages.append("\n".join(f"```\n{path.read_text()}```" for path in root.glob(pattern)))
        self.pages = [Text(page) for page in pages]
        self.whole = Text("\n".join(pages))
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
        pages = [page for page in self.pages if {owner, owner.lower()} & page.words]
        is_shown = bool(pages) if member.startswith("__") else any(member in page.members for page in pages)
        return is_shown or self.renders(owner, module)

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
