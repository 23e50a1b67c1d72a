from pathlib import Path

import pytest

from tests.support.cli import run_cli
from tests.support.manifests import write_manifest

ROOT = Path(__file__).parents[3]


@pytest.fixture
def logs(tmp_path):
    series = [{"name": "action", "values": [[1, 2]] * 3, "names": ["pan", "lift"], "unit": "rad"}]
    write_manifest(tmp_path / "logs/run_1", series=series, instruction="wave", gain=float("nan"))
    write_manifest(tmp_path / "logs/run_2", instruction="[bold]red\x1b[31m\nline")
    (tmp_path / "logs/dataset.json").write_text('{"splits": {"val": ["run_2"]}}')
    return tmp_path / "logs"


def test_info_shows_the_dataset_at_a_glance(logs):
    result = run_cli("info", logs)
    assert result.stderr == ""
    assert result.stdout.splitlines()[1:] == [
        "  format    manifest",
        "  episodes  2",
        "  frames    5 (0.5 s; 2 to 3 in an episode)",
        "  rate      10 fps",
        "  splits    val (1)",
        "  fields    differ between episodes; `potato check` says how",
        "",
        "Tasks",
        "  wave                     1 episode",
        r"  [bold]red\x1b[31m\nline  1 episode",
        "",
        "Signals",
        "  name    shape   dtype    role    unit  components",
        "  action  2       float64  action  rad   pan, lift",
        "  x       scalar  float64  other",
    ]


def test_info_as_json(logs):
    facts = run_cli("info", logs, "--json").json()
    assert (facts["num_episodes"], facts["num_frames"], facts["fps_is_assumed"]) == (2, 5, False)
    assert (facts["splits"], facts["signals"][0]["names"]) == ({"val": 1}, ["pan", "lift"])
    episode = run_cli("info", logs, "--episode", "1", "--json").json()
    assert (episode["episode_id"], episode["metadata"]) == ("run_1", {"gain": None})
    assert len(run_cli("info", logs, "--json", logs / "run_1").json()) == 2


def test_info_says_that_a_rate_is_assumed(tmp_path):
    write_manifest(tmp_path, fps=None)
    assert "30 fps, assumed" in run_cli("info", tmp_path).stdout
    assert "50 fps, as given" in run_cli("info", tmp_path, "--source-fps", 50, "--episode", tmp_path.name).stdout


def test_info_does_not_pass_one_rate_off_as_all(logs):
    write_manifest(logs / "run_3", fps=50, instructions=["wave", "rest"])
    shown = run_cli("info", logs).stdout
    assert "frames    7 (2 to 3 in an episode)\n  rate      10 fps; other episodes have 50\n" in shown
    tasks = run_cli("info", logs, "--json").json()["tasks"]
    assert (tasks["wave"], tasks["rest"]) == (2, 1)


def test_a_cameras_problem_stands_below_the_table(tmp_path):
    write_manifest(tmp_path, streams=[{"name": "top", "url": "top.npy"}])
    cameras, problems = run_cli("info", tmp_path).stdout.split("Unreadable cameras")
    assert "top.npy" not in cameras
    assert problems.startswith(f"\n  top\n    {tmp_path}/top.npy does not exist")


def test_tasks_are_unknown_where_no_episode_can_be_read(corpus):
    facts = run_cli("info", corpus / "lerobot/apple_v20_lfs_pointers", "--scan", "--json").json()
    assert (facts["tasks"], len(facts["problems"])) == (None, 3)


def test_a_wrong_key_names_the_dataset(logs):
    assert f"{logs}: there is no episode '7'" in run_cli("info", logs, "--episode", 7, status=2).stderr


def test_an_empty_path_is_not_the_current_folder(logs, monkeypatch):
    monkeypatch.chdir(logs)
    assert "path is empty" in run_cli("info", "", status=2).stderr


def test_ls(logs):
    assert run_cli("ls", logs).stdout.splitlines() == [
        "episode  frames  splits  instruction",
        "run_1         3          wave",
        r"run_2         2  val     [bold]red\x1b[31m\nline",
    ]
    (row,) = run_cli("ls", logs, "--split", "val", "--json").json()
    assert (row["episode_id"], row["instruction"]) == ("run_2", "[bold]red\x1b[31m\nline")


def test_damage_is_shown_beside_what_is_healthy(logs):
    (logs / "run_1/episode.json").write_bytes(b"")
    assert "of which 1 cannot be read" in run_cli("info", logs).stdout
    assert "run_1/episode.json is empty" in run_cli("ls", logs).stderr
    (logs / "run_2/episode.json").write_bytes(b"")
    assert "no episode can be read" in run_cli("info", logs, status=2).stderr


def test_info_describes_the_one_sound_episode_among_many(tmp_path):
    for number in range(40):
        write_manifest(tmp_path / f"run_{number}", fps=25 if number == 20 else "fast")
    facts = run_cli("info", tmp_path, "--json").json()
    assert (facts["fps"], facts["fps_source"], len(facts["signals"])) == (25, "stated", 1)


def test_an_empty_dataset(tmp_path):
    (tmp_path / "dataset.json").write_text('{"episodes": []}')
    assert "episodes  0" in run_cli("info", tmp_path).stdout
    assert run_cli("ls", tmp_path, "--json").json() == []


def test_column_options_apply_to_the_items_files_among_the_sources(logs, tmp_path):
    (tmp_path / "picks.csv").write_text("log,take\nlogs,2\n")
    options = ("--source-field", "log", "--episode-field", "take", "--json")
    found = run_cli("info", tmp_path / "picks.csv", logs, *options).json()
    assert [(one["format"], one["num_episodes"]) for one in found] == [("items", 1), ("manifest", 2)]


def test_labels_and_format_options_reach_the_reader(logs):
    signal, _ = run_cli("info", logs, "--unit", "action=deg", "--role", "action=state", "--json").json()["signals"]
    assert (signal["unit"], signal["role"]) == ("deg", "state")
    assert "no option colour" in run_cli("info", logs, "--option", "colour=1", status=2).stderr
    assert "not an installed format" in run_cli("info", logs, "--from", "tape", status=2).stderr


def test_formats():
    formats = {one["name"]: one for one in run_cli("formats", "--json").json()}
    assert (formats["items"]["package"], formats["items"]["reads"]) == ("potato-core", True)
    assert "manifest" in run_cli("formats").stdout
