"""Which options Potato's own requests honour. With any other, a bucket is left to s3fs or gcsfs."""

import os

from potato_core.storage.options import OF_FSSPEC, Options

# Each is honoured, or tunes a cache or an upload that Potato does not use.
_COMMON = f"{OF_FSSPEC} anon token endpoint_url requester_pays"
_HONOURED = {
    "s3": f"{_COMMON} key secret username password profile session use_ssl region_name client_kwargs config_kwargs "
    "s3_additional_kwargs cache_regions max_concurrency default_block_size default_cache_type default_fill_cache "
    "fixed_upload_size".split(),
    "gs": f"{_COMMON} project access default_location block_size cache_type cache_timeout".split(),
}
# The rest of botocore's configuration shapes the request, which botocore makes in any case.
_OF_THE_CONNECTION = ("client_cert", "proxies_config", "connector_args", "http_session_cls")
_SPELLINGS = {"s3": ("s3", "s3a"), "gs": ("gs", "gcs")}


def with_configured(protocol: str, options: Options) -> Options:
    """`options` over those of fsspec's configuration files and `FSSPEC_` variables."""
    from fsspec.config import conf

    configured = {name: value for scheme in _SPELLINGS[protocol] for name, value in conf.get(scheme, {}).items()}
    return {**configured, **options}


def needs_library(protocol: str, options: Options) -> bool:
    if any(value and name not in _HONOURED[protocol] for name, value in options.items()):
        return True
    if protocol == "gs":
        return os.environ.get("GOOGLE_API_USE_CLIENT_CERTIFICATE", "").lower() == "true"
    return any(name in _OF_THE_CONNECTION for name in options.get("config_kwargs") or ())
