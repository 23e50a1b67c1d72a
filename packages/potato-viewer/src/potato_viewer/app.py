"""The HTTP routes. A request names an episode by position and a field by exact name, never by a path or URL."""

from collections.abc import Sequence
from dataclasses import asdict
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
from potato_viewer import cameras, lanes, overview
from potato_viewer.catalogue import Catalogue
from potato_viewer.episode_page import describe_episode, short_name
from potato_viewer.episode_table import EpisodeTable, Query
from potato_viewer.export_command import ExportCommand
from potato_viewer.guard import Guard
from potato_viewer.labelling import Labelling
from potato_viewer.responses import (
    array_response,
    error_response,
    file_response,
    float_parameter,
    int_parameter,
    json_response,
    positions_parameter,
)

_STATIC = Path(__file__).with_name("static")
_CACHED_EPISODES = 4
_CACHED_THUMBNAILS = 1000
_MAX_ROWS = 500


def make_app(
    dataset: Dataset,
    catalogue: Catalogue,
    labelling: Labelling,
    token: str | None,
    source_arguments: Sequence[str] | None = None,
) -> ASGIApp:
    api = _Api(dataset, catalogue, labelling, ExportCommand(dataset, catalogue, labelling, source_arguments))
    routes = [
        Route("/", lambda request: FileResponse(_STATIC / "index.html")),
        Mount("/static", StaticFiles(directory=_STATIC, follow_symlink=True)),
        Route("/api/dataset", api.dataset),
        Route("/api/episodes", api.episodes),
        Route("/api/neighbour", api.neighbour),
        Route("/api/verdicts", api.verdicts),
        Route("/api/fields", api.fields),
        Route("/api/overview", api.overview),
        Route("/api/curves", api.curves),
        Route("/api/thumbnail", api.thumbnail),
        Route("/api/export", api.export),
        Route("/api/identity", lambda request: json_response(labelling.identity)),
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
        Route("/api/labels", api.edit_labels, methods=["PUT"]),
        Route("/media", api.media),
    ]
    return Guard(
        Starlette(routes=routes, exception_handlers={PotatoError: error_response, Exception: error_response}), token
    )


class _Api:
    def __init__(self, dataset: Dataset, catalogue: Catalogue, labelling: Labelling, export: ExportCommand) -> None:
        self._dataset = dataset
        self._catalogue = catalogue
        self._labelling = labelling
        self._table = EpisodeTable(catalogue, labelling)
        self._export = export
        self._last_signal = lanes.LastSignal()
        self._open = lru_cache(_CACHED_EPISODES)(dataset.reader.episode)
        self._thumbnail = lru_cache(_CACHED_THUMBNAILS)(
            lambda position, name: cameras.thumbnail(dataset.reader.episode(position).streams.exact(name))
        )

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
                "labels_notice": self._labelling.notice(),
                "phase_names": self._labelling.phase_names,
                "run": self._labelling.run,
            }
        )

    def episodes(self, request: Request) -> Response:
        around = self._position(request) if "episode" in request.query_params else None
        count = min(int_parameter(request, "count", 100), _MAX_ROWS)
        return json_response(self._table.page(_query(request), int_parameter(request, "first", 0), count, around))

    def neighbour(self, request: Request) -> Response:
        position = self._position(request) if "episode" in request.query_params else None
        return json_response(self._table.neighbour(_query(request), position, "above" in request.query_params))

    def verdicts(self, request: Request) -> Response:
        listed, labels = self._table.listed(_query(request)).tolist(), self._labelling.by_position()
        ids = self._catalogue.ids
        return json_response([[at, ids[at], labels[at].verdict if at in labels else ""] for at in listed])

    def fields(self, request: Request) -> Response:
        return json_response(overview.fields(self._dataset.schema))

    def overview(self, request: Request) -> Response:
        listed = self._table.listed(_query(request))
        return json_response(overview.describe(self._table.columns(), listed, self._catalogue))

    def curves(self, request: Request) -> Response:
        positions = [self._valid(position) for position in positions_parameter(request, "episodes")]
        name, component = request.query_params.get("signal", ""), int_parameter(request, "component")
        return array_response(overview.curves(self._dataset.reader, positions, name, component))

    def thumbnail(self, request: Request) -> Response:
        data = self._thumbnail(self._position(request), request.query_params.get("stream", ""))
        return Response(data, media_type="image/jpeg")

    def export(self, request: Request) -> Response:
        query, formats = _query(request), self._export.formats
        format = request.query_params.get("format") or formats[0]
        described = self._export.describe(query, self._table.listed(query), self._table.columns(), format)
        return json_response({**described, "formats": formats})

    def scan(self, request: Request) -> Response:
        self._catalogue.request_scan("deep" in request.query_params)
        return json_response({})

    def entry(self, request: Request) -> Response:
        return json_response(self._table.row(self._catalogue.position_of(request.query_params.get("key"))))

    def findings(self, request: Request) -> Response:
        found = self._catalogue.findings
        parts = {"episode": found.get(self._position(request), []), "dataset": found.get(None, [])}
        return json_response({name: [*map(asdict, findings)] for name, findings in parts.items()})

    def episode(self, request: Request) -> Response:
        return json_response(describe_episode(self._episode(request)))

    def times(self, request: Request) -> Response:
        return array_response(self._episode(request).timestamps)

    def places(self, request: Request) -> Response:
        field = self._stream(request) if "stream" in request.query_params else self._signal(request)
        return array_response(lanes.places(self._episode(request), field))

    def values(self, request: Request) -> Response:
        first, count = int_parameter(request, "first"), int_parameter(request, "count")
        return array_response(self._last_signal.components(self._signal(request), first, count))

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
        codec, data = cameras.image(stream, int_parameter(request, "frame"), scale, is_draft="draft" in given)
        return Response(data, media_type=f"image/{codec}")

    def label(self, request: Request) -> Response:
        return json_response(self._labelling.describe(self._position(request)))

    async def edit_labels(self, request: Request) -> Response:
        try:
            given = await request.json()
            run, edits = (
                given["run"],
                [
                    (self._valid(one["position"]), Label.from_json(one["before"]), Label.from_json(one["after"]))
                    for one in given["edits"]
                ],
            )
        except (ValueError, KeyError, TypeError, RecursionError) as error:
            raise OptionError(f"this is not a valid edit of a label: {error}.") from None
        refused = await run_in_threadpool(self._labelling.edit_many, edits, run)
        notice = await run_in_threadpool(self._labelling.notice)
        return json_response({"refused": {index: str(error) for index, error in refused.items()}, "notice": notice})

    def _position(self, request: Request) -> int:
        return self._valid(int_parameter(request, "episode"))

    def _valid(self, position: int) -> int:
        if type(position) is not int or not 0 <= position < len(self._dataset):
            raise EpisodeNotFoundError(f"there is no episode at position {position}. Reload the page.")
        return position

    def _episode(self, request: Request) -> Episode:
        return self._open(self._position(request))

    def _signal(self, request: Request) -> Signal:
        return self._episode(request).signals.exact(request.query_params.get("signal", ""))

    def _stream(self, request: Request) -> Stream:
        return self._episode(request).streams.exact(request.query_params.get("stream", ""))


def _query(request: Request) -> Query:
    given = request.query_params
    search, show, where, sort = (given.get(name, "").strip() for name in ("search", "show", "where", "sort"))
    picked = tuple(positions_parameter(request, "picked")) if "picked" in given else None
    return Query(search, show, where, picked, sort, "descending" in given)
