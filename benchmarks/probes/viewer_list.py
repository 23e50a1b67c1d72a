"""Start `potato view` on a dataset, and print the last row of its list once that is filled in: DATASET LABELS."""

import http.client
import json
import subprocess
import sys
import time
from urllib.parse import urlsplit


def ask(address: str, path: str) -> dict:
    connection = http.client.HTTPConnection(urlsplit(address).netloc)
    connection.request("GET", path)
    return json.load(connection.getresponse())


command = [sys.executable, "-m", "potato_core", "view", sys.argv[1], "--labels", sys.argv[2], "--no-browser"]
with subprocess.Popen([*command, "--port", "0"], stdout=subprocess.PIPE, text=True) as viewer:
    try:
        address = viewer.stdout.readline().strip()
        last = ask(address, "/api/episodes")["total"] - 1
        while (page := ask(address, f"/api/episodes?first={last}"))["rows"][0]["num_frames"] is None:
            if page["status"]["state"] != "working":
                sys.exit(f"The list was not filled in: {page}")
            time.sleep(0.05)
        print(json.dumps(page["rows"][0]))
    finally:
        viewer.kill()
