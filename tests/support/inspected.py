"""Healthy episodes to spoil, and a format with rules and stored statistics, for the tests of check, diff and stats."""

import json

import numpy as np

import potato_core as potato
from tests.support.third_party import installed_plugins


def healthy(number, length=20, *, action=None, state=None, signals=(), **changes):
    random = np.random.default_rng(number)
    action = random.normal(size=(length, 3)) if action is None else action
    state = random.normal(size=(length, 3)).astype(np.float32) if state is None else state
    named = potato.Signal("action", action, role="action", names=["x", "y", "z"])
    arguments = {"fps": 10, "instruction": "fold the towel", **changes}
    return potato.Episode(f"take_{number}", signals={"action": named, "state": state, **dict(signals)}, **arguments)


def dataset(count=3, length=20, *, splits=None, **spoilt):
    """Healthy episodes, but for the one at position 1, which takes `spoilt`."""
    episodes = [healthy(number, length, **(spoilt if number == 1 else {})) for number in range(count)]
    return potato.from_episodes(episodes, splits=splits)


def true_figures(rows):
    quantiles = {f"q{level:02}": np.quantile(rows, level / 100, axis=0) for level in (1, 10, 50, 90, 99)}
    figures = {name: getattr(np, name)(rows, axis=0) for name in ("min", "max", "mean", "std")}
    return {**figures, "count": np.array([len(rows)]), **quantiles}


def write_ledger(folder, episodes, stored=None, **header):
    """A dataset in the `ledger` format. Each episode is a dict of arrays, and `stored` has figures by signal."""
    folder.mkdir()
    (folder / "ledger.json").write_text(json.dumps({"episodes": len(episodes), **header}))
    for number, signals in enumerate(episodes):
        (folder / f"take {number}.json").write_text(json.dumps(signals, default=np.ndarray.tolist))
    if stored is not None:
        (folder / "figures.json").write_text(json.dumps(stored, default=lambda values: values.tolist()))
    return folder


def ledger_format(folder):
    return installed_plugins(folder, ledger=_LEDGER)


_LEDGER = """
    import json, os
    import numpy as np
    from potato_core.plugins.checking import Finding, Rules, StoredStatistics

    ROLES = {"action": "action", "reward": "reward", "index": "index"}

    class Ledger(Reader):
        def __init__(self, root):
            self.root, self.header = root, root.read_json("ledger.json")

        def __len__(self):
            return self.header["episodes"]

        def episode_ids(self):
            return [f"take_{number}" for number in range(len(self))]

        def episode(self, position):
            columns = self.root.read_json(f"take {position}.json")
            signals = [Signal(name, rows, role=ROLES.get(name, "other")) for name, rows in columns.items()]
            return Episode(f"take_{position}", fps=10, signals=signals, instruction="count")

    class LedgerRules(Rules):
        def __init__(self, header):
            self.header = header

        def dataset(self):
            yield from (Finding(**one) for one in self.header.get("findings", ()))
            if self.header.get("crash"):
                raise ZeroDivisionError("a fault in the rule")

        def episode(self, position, episode):
            if "debt" in episode.signals and episode.signals["debt"][0] < 0:
                message = f"{episode.episode_id}, at position {position}, is in debt."
                yield Finding("ledger-debt", "error", message, episode.episode_id, "debt")

    class Figures(StoredStatistics):
        def __init__(self, root):
            self.file = root / "figures.json"

        @property
        def url(self):
            return self.file.url

        def read(self):
            stored = self.file.read_json() if self.file.exists() else {}
            return {name: {key: np.array(one, float) for key, one in some.items()} for name, some in stored.items()}

        def repair(self, runner):
            os.rename(self.url, self.url + ".old")
            return self.url + ".old"

    @hookimpl
    def detect(source):
        return Claim("ledger", Evidence.DECLARED, "ledger.json") if source.exists("ledger.json") else Miss("no")

    @hookimpl
    def read(source):
        return Ledger(source)

    @hookimpl
    def check(reader):
        return LedgerRules(reader.header)

    @hookimpl
    def statistics(source):
        return Figures(source)
"""
