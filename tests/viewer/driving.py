"""Using the page as a person does, and reading it back from its pixels."""

import io

import numpy as np
from PIL import Image

from tests.support.numbered_frames import frame_number


class Tab:
    def __init__(self, page, url, stays_in_overview=False):
        """Where the address leads to the overview, it goes on to the first episode."""
        self.page = page
        page.goto(url)
        page.wait_for_selector("body:not([data-page=loading])")
        if stays_in_overview:
            page.wait_for_selector("#export-facts:not(:empty)")
            return
        if self["#overview"].is_visible():
            self.press("ArrowDown")
        page.wait_for_selector("#episode[aria-busy=false], #episode-problem:not([hidden])")

    def throttle(self, times=1, latency_ms=0):
        """Slows the page's CPU, and each of the server's answers."""
        session = self.page.context.new_cdp_session(self.page)
        session.send("Emulation.setCPUThrottlingRate", {"rate": times})
        session.send("Network.enable")
        speeds = {"downloadThroughput": -1, "uploadThroughput": -1}
        session.send("Network.emulateNetworkConditions", {"offline": False, "latency": latency_ms, **speeds})
        return self

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def wait_for_text(self, selector, text):
        self[selector].filter(has_text=text).first.wait_for()

    def pixels(self, selector):
        return np.asarray(Image.open(io.BytesIO(self[selector].screenshot())).convert("RGB"))

    def number_at(self, frame, stream=None):
        """The number that a camera shows on the screen, once it claims to show `frame`."""
        named = "" if stream is None else f'[data-stream="{stream}"]'
        return frame_number(self.pixels(f'.tile{named}[data-frame="{frame}"] .screen'))

    def point(self, selector, share):
        box = self[selector].bounding_box()
        return box["x"] + share * box["width"], box["y"] + box["height"] / 2

    def drag(self, selector, start, stop):
        self.page.mouse.move(*self.point(selector, start))
        self.page.mouse.down()
        self.page.mouse.move(*self.point(selector, stop), steps=3)
        self.page.mouse.up()

    def ready_to_label(self):
        self["#note:enabled"].wait_for()
        return self

    def saved(self):
        self["#save-state[data-state=saved]"].wait_for()

    def phases(self):
        return [block.get_attribute("title") for block in self["#phase-track .phase"].all()]
