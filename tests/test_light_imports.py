import json
import subprocess
import sys

import h5py

HEAVY = ["h5py", "pyarrow", "av", "torch", "tensorflow", "jax", "ray", "PIL", "pandas"]
DETECT = """
import json, sys
import potato_core as potato
formats = [potato.detect(path) for path in sys.argv[1:]]
print(json.dumps([formats, sorted(sys.modules)]))
"""


def test_import_and_detection_load_nothing_heavy(tmp_path):
    flag = {"tensor": {"shape": {}, "dtype": "bool"}}
    steps = {"sequence": {"feature": {"featuresDict": {"features": {"is_first": flag}}}, "length": "-1"}}
    files = {
        "manifest/episode.json": {"fps": 5, "series": []},
        "lerobot/meta/info.json": {"codebase_version": "v3.0", "fps": 5, "features": {}},
        "rlds/dataset_info.json": {"name": "empty", "version": "1.0.0"},
        "rlds/features.json": {"featuresDict": {"features": {"steps": steps}}},
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps(content))
    with h5py.File(tmp_path / "hdf5", "w") as file:
        file["data/demo_0/actions"] = [[0.0]]

    names = ["manifest", "lerobot", "hdf5", "rlds"]
    command = [sys.executable, "-c", DETECT, *(str(tmp_path / name) for name in names)]
    formats, modules = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert formats == names
    assert [name for name in HEAVY if name in modules] == []
