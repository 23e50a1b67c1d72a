"""s3fs, which finds the credentials, the endpoint and the region, and signs every request."""

import os
import time
from typing import Any, NamedTuple

from potato_core.model.dependencies import require
from potato_core.model.errors import AccessDeniedError, OptionError, StoreUnavailableError
from potato_core.storage import settings
from potato_core.storage.concurrency import MOST_REQUESTS
from potato_core.storage.options import Options
from potato_core.storage.process_cache import ProcessCache
from potato_core.storage.retrying import StaleLogin, Transient, is_transient
from potato_core.storage.transport import Request

# S3 takes a signature for 15 minutes, and botocore renews credentials at least 10 before they expire.
_SIGNATURE_SECONDS = 120
# S3 sends blanks for as long as these take, which may be minutes.
_LONG = ("complete_multipart_upload", "copy_object", "upload_part_copy")
_BUSY = ("SlowDown", "RequestTimeout", "InternalError", "ConditionalRequestConflict", "XAmzContentSHA256Mismatch")


class Rejected(Exception):
    """An answer from S3 that another try would not change."""

    def __init__(self, status: int, code: str) -> None:
        self.status = status
        self.code = code


class _Signed(Exception):
    def __init__(self, request: Any) -> None:
        self.request = request


class _Signature(NamedTuple):
    request: Request
    made: float


class S3Client:
    def __init__(self, url: str, options: Options) -> None:
        s3fs = require("s3fs", package="potato-core[s3]", purpose=f"Opening {url}")
        given = dict(options)
        client = dict(given.pop("client_kwargs", None) or {})
        if "region_name" in given:
            client["region_name"] = given.pop("region_name")
        config = {
            "connect_timeout": settings.timeout(),
            "read_timeout": settings.timeout(),
            "max_pool_connections": MOST_REQUESTS // 3,
            "retries": {"total_max_attempts": 1},
            # Many servers that speak S3 refuse the newer checksums.
            "request_checksum_calculation": "when_required",
            "response_checksum_validation": "when_required",
            **(given.pop("config_kwargs", None) or {}),
        }
        given |= {"client_kwargs": client, "config_kwargs": config, "skip_instance_cache": True, "cache_regions": False}
        try:
            self._filesystem = s3fs.S3FileSystem(**given)
            self._filesystem.retries = 1
            self._filesystem.connect().meta.events.register("before-send.s3.GetObject", _keep_unsent)
        except (TypeError, ValueError, KeyError) as error:
            raise OptionError(
                f"the storage options for {url} ({', '.join(options) or 'none'}) are not ones that s3fs takes "
                f"({type(error).__name__}). Check their names, and that an endpoint starts with http:// or https://."
            ) from None
        except Exception as error:
            raise _translated(error, url) from None
        verify = client.get("verify")
        if verify is None:
            verify = self._filesystem.session.get_config_variable("ca_bundle") or True
        self._timeout = config["read_timeout"] or settings.timeout()
        self._blank = Request("", {}, verify, config.get("proxies"), follows_redirects=False, timeout=self._timeout)
        self._signatures = ProcessCache(4096)

    def call(self, url: str, operation: str, **parameters: Any) -> Any:
        """One try. Raises `Transient`, `Rejected`, `StaleLogin` or a `PotatoError`."""
        deadline = self._timeout * (60 if operation in _LONG else 4)
        deadline += len(parameters.get("Body", b"")) / settings.SLOWEST_RATE
        try:
            return self._filesystem.call_s3(operation, timeout=deadline, **parameters)
        except _Signed:
            raise
        except Exception as error:
            raise _translated(error, url) from None

    def signed_get(self, url: str, bucket: str, key: str) -> Request:
        """The GET that botocore would send. The signature does not cover `Range`, so one serves many ranges."""
        signature = self._signatures.peek((bucket, key))
        if signature is None or abs(time.time() - signature.made) > _SIGNATURE_SECONDS:
            try:
                self.call(url, "get_object", Bucket=bucket, Key=key)
            except _Signed as signed:
                headers = {name: os.fsdecode(value) for name, value in signed.request.headers.items()}
                request = self._blank._replace(url=signed.request.url, headers=headers)
                signature = _Signature(request, time.time())
                self._signatures.put((bucket, key), signature)
        return signature.request

    def forget_signatures(self) -> None:
        self._signatures.clear()


def _keep_unsent(request: Any, **_: Any) -> None:
    raise _Signed(request)


def _translated(error: BaseException, url: str) -> Exception:
    from botocore import exceptions

    # s3fs wraps botocore's errors, and loses their codes.
    if isinstance(error.__cause__, exceptions.ClientError):
        error = error.__cause__
    kind = type(error).__name__
    if isinstance(error, exceptions.ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        code = error.response.get("Error", {}).get("Code", "")
        if is_transient(status) or code in _BUSY:
            return Transient(f"keeps answering with HTTP {status}")
        return Rejected(status, code)
    if isinstance(error, exceptions.NoCredentialsError):
        message = (
            f"{url} needs a login, and no AWS credentials were found. If the bucket is public, pass --anon "
            "(storage_options={'anon': True}); if not, set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
        return StaleLogin(AccessDeniedError(message))
    if any(word in kind for word in ("Credential", "Profile", "Token", "SSO", "Login", "Config")):
        message = f"{url} needs a login, and the AWS one cannot be used ({kind}). Correct or renew it."
        return StaleLogin(AccessDeniedError(message))
    if isinstance(error, exceptions.ParamValidationError | UnicodeError):
        return OptionError(f"{url} is not a name that S3 allows. Check the bucket and the key.")
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return StoreUnavailableError(f"{url} has a certificate that is not trusted. Name its signer in AWS_CA_BUNDLE.")
    if "Timeout" in kind:
        return Transient("does not answer in time")
    if isinstance(error, exceptions.EndpointConnectionError):
        return Transient("does not accept connections")
    return Transient(f"breaks off the connection or sends a broken answer ({kind})")
