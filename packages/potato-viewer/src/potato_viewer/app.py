"""The HTTP routes. A request names an episode by position and a field by exact name, never by a path or URL."""

from functools import lru_cache
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp

from potato_core import Dataset, Episode, EpisodeNotFoundError, OptionError, PotatoError, Signal, Stream
from potato_core.labels.label import Label
from potato_viewer import cameras, lanes
from potato_viewer.catalogue import Catalogue
from potato_viewer.episode_layout import describe_episode, short_name
from potato_viewer.episode_table import EpisodeTable, Query
from potato_viewer.guard import Guard
from potato_viewer.labelling import Labelling
from potato_viewer.responses import (
    array_response,
    error_response,
    file_response,
    float_parameter,
    int_parameter,
    json_response,
)

_STATIC = Path(__file__).with_name("static")
_CACHED_EPISODES = 4
_MOST_ROWS = 500


def make_app(dataset: Dataset, catalogue: Catalogue, labelling: Labelling, token: str | None) -> ASGIApp:
    api = _Api(dataset, catalogue, labelling)
    routes = [
        Route("/", lambda request: FileResponse(_STATIC / "index.html")),
        Mount("/static", StaticFiles(directory=_STATIC, follow_symlink=True)),
        Route("/api/dataset", api.dataset),
        Route("/api/episodes", api.episodes),
        Route("/api/scan", api.scan, methods=["POST"]),
        Route("/api/entry", api.entry),
        Route("/api/findings", api.findings),
        Route("/api/episode", api.episode),
        Route("/api/times", api.times),
        Route("/api/places", api.places),
        Route("/api/values", api.values),
        Route("/api/texts", api.texts),
        Route("/api/camera", api.camera),
        Route("/api/video-times", api.video_times),
        Route("/api/label", api.label),
        Route("/api/label", api.edit_label, methods=["PUT"]),
        Route("/media", api.media),
    ]
    return Guard(
        Starlette(routes=routes, exception_handlers={PotatoError: error_response, Exception: error_response}), token
    )


class _Api:
    def __init__(self, dataset: Dataset, catalogue: Catalogue, labelling: Labelling) -> None:
        self._dataset = dataset
        self._catalogue = catalogue
        self._labelling = labelling
        self._table = EpisodeTable(catalogue, labelling)
        self._open = lru_cache(_CACHED_EPISODES)(dataset.reader.episode)

    def dataset(self, request: Request) -> Response:
        dataset = self._dataset
        return json_response(
            {
                "name": short_name(dataset.url),
                "url": dataset.url,
                "format": dataset.format,
                "count": len(dataset),
                "splits": self._catalogue.split_names,
                "labels_url": self._labelling.url,
                "labels_refusal": self._labelling.refusal,
                "run": self._labelling.run,
            }
        )

    def episodes(self, request: Request) -> Response:
        given = request.query_params
        query = Query(given.get("search", ""), given.get("show", ""), given.get("sort", ""), "descending" in given)
        around = self._position(request) if "episode" in given else None
        count = min(int_parameter(request, "count", 100), _MOST_ROWS)
        return json_response(self._table.page(query, int_parameter(request, "first", 0), count, around))

    def scan(self, request: Request) -> Response:
        self._catalogue.request_scan()
        return json_response({})

    def entry(self, request: Request) -> Response:
        return json_response(self._table.row(self._catalogue.position_of(request.query_params.get("key"))))

    def findings(self, request: Request) -> Response:
        own = self._catalogue.findings.get(self._position(request), [])
        return json_response({"episode": own, "dataset": self._catalogue.findings.get(None, [])})

    def episode(self, request: Request) -> Response:
        return json_response(describe_episode(self._episode(request)))

    def times(self, request: Request) -> Response:
        return array_response(self._episode(request).timestamps)

    def places(self, request: Request) -> Response:
        field = self._stream(request) if "stream" in request.query_params else self._signal(request)
        return array_response(lanes.places(self._episode(request), field))

    def values(self, request: Request) -> Response:
        return array_response(
            lanes.components(self._signal(request), int_parameter(request, "first"), int_parameter(request, "count"))
        )

    def texts(self, request: Request) -> Response:
        return json_response(lanes.runs(self._signal(request)[:]))

    def camera(self, request: Request) -> Response:
        return json_response(cameras.describe_camera(self._stream(request)))

    def video_times(self, request: Request) -> Response:
        return array_response(cameras.playable(self._stream(request)).times())

    def media(self, request: Request) -> Response:
        stream, given = self._stream(request), request.query_params
        if "frame" not in given:
            video = cameras.playable(stream)
            return file_response(request, video.source, f"video/{video.info.container}")
        scale = (float_parameter(request, "low"), float_parameter(request, "high")) if "low" in given else None
        codec, data = cameras.picture(stream, int_parameter(request, "frame"), scale, is_draft="draft" in given)
        return Response(data, media_type=f"image/{codec}")

    def label(self, request: Request) -> Response:
        return json_response(self._labelling.describe(self._position(request)))

    async def edit_label(self, request: Request) -> Response:
        try:
            edit = await request.json()
            before, after, run = Label.from_json(edit["before"]), Label.from_json(edit["after"]), edit["run"]
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise OptionError(f"this is no edit of a label: {error}.") from None
        position = self._position(request)
        return json_response(await run_in_threadpool(self._labelling.edit, position, before, after, run))

    def _position(self, request: Request) -> int:
        position = int_parameter(request, "episode")
        if position >= len(self._dataset):
            raise EpisodeNotFoundError(f"there is no episode at position {position}. Reload the page.")
        return position

    def _episode(self, request: Request) -> Episode:
        return self._open(self._position(request))

    def _signal(self, request: Request) -> Signal:
        return self._episode(request).signals.exact(request.query_params.get("signal", ""))

    def _stream(self, request: Request) -> Stream:
        return self._episode(request).streams.exact(request.query_params.get("stream", ""))
