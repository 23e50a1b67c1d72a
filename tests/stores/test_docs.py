import doctest
import shutil

from tests.support import stores


def test_the_examples_run(s3, gcs, hub, samples, tmp_path, monkeypatch, request):
    kitchen = shutil.copytree(samples / "lerobot", tmp_path / "data/kitchen")
    s3.upload(samples / "towels [2].h5", "towels.h5")
    s3.upload(shutil.make_archive(tmp_path / "backup", "zip", kitchen.parent), "backup.zip")
    gcs.upload(kitchen, "kitchen")
    hub.upload(kitchen, "kitchen")
    environment = {
        "AWS_ENDPOINT_URL_S3": s3.endpoint,
        "AWS_ACCESS_KEY_ID": stores.KEY,
        "AWS_SECRET_ACCESS_KEY": stores.SECRET,
        "STORAGE_EMULATOR_HOST": gcs.endpoint,
        "HF_ENDPOINT": hub.endpoint,
        "HF_TOKEN": hub.options["token"],
        "HF_HUB_OFFLINE": "0",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    failed, attempted = doctest.testfile(str(request.config.rootpath / "docs/cloud-storage.md"), module_relative=False)
    assert attempted > failed == 0
