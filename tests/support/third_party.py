"""Installing a plugin as pip would: a module, and an entry point in a dist-info folder."""

import contextlib
import sys
import textwrap

from potato_core.plugins import registry

_HEADER = "from potato_core.plugins import *\n"


@contextlib.contextmanager
def installed_plugins(folder, **modules):
    """Each keyword is a format's name, with the source of its module."""
    folder.mkdir(exist_ok=True)
    for name, source in modules.items():
        (folder / f"other_{name}.py").write_text(_HEADER + textwrap.dedent(source))
        info = folder / f"other_{name}-1.0.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: other-{name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[potato.formats]\n{name} = other_{name}\n")
    sys.path.insert(0, str(folder))
    registry.installed.cache_clear()
    try:
        yield
    finally:
        sys.path.remove(str(folder))
        for name in modules:
            sys.modules.pop(f"other_{name}", None)
        registry.installed.cache_clear()
