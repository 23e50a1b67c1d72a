"""What the browser shows of a camera with its own clock or a rotation tag."""

import numpy as np
import pytest

from tests.support.manifests import write_manifest
from tests.support.numbered_frames import frame_number, write_numbered_video
from tests.support.turned_images import write_turned_video

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_slower_camera_is_shown_at_its_own_times(visit, serve, web, tmp_path, is_linked):
    video = write_numbered_video(tmp_path / "one/top.mp4", 30)
    streams = [{"name": "top", "url": web.upload(video) if is_linked else video.name}]
    series = [{"name": "x", "values": list(range(100))}]
    tab = visit(serve(write_manifest(video.parent, fps=100, series=series, streams=streams)).url + "?frame=51")
    tab['.tile[data-frame="51"] .screen > :not(.playing, p):visible'].wait_for()
    assert tab.number_at(51) == 15


def test_a_turned_video_is_upright_at_rest_and_in_the_player(visit, serve, tmp_path):
    write_turned_video(tmp_path / "one/top.mp4", 20, "clockwise", first=5)
    tab = visit(serve(write_manifest(tmp_path / "one", streams=[{"name": "top", "url": "top.mp4"}])).url)
    assert frame_number(np.rot90(tab.pixels('.tile[data-frame="0"] .screen'))) == 5
    tab.page.wait_for_function("document.querySelector('video')?.videoWidth")
    tab.press("[", "[", "[", "Space")
    tab["canvas.playing"].wait_for()
    assert 5 <= frame_number(np.rot90(tab.pixels(".screen"))) < 25
