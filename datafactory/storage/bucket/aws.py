"""The AWS settings, as botocore resolves them: obstore and Lance read no profiles and find no bucket's region.

botocore also makes the two S3 requests that obstore lacks.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from datafactory.errors import ConfigError
from datafactory.formatting import how_to_install
from datafactory.storage.bucket.errors import (
    SETTINGS,
    BucketError,
    keep_secret,
    refusal,
    unreachable,
    untrusted,
)
from datafactory.storage.threads import concurrently

COPY_PART_BYTES = 1 << 30
"""S3 copies at most 5 GB with one request."""
_TRUE = ("1", "true", "on", "yes", "y")


class Aws:
    """How to reach one S3 bucket."""

    def __init__(self, bucket: str, default_attempts: int) -> None:
        if not find_spec("botocore"):
            raise ConfigError(f"{bucket} needs the s3 extra: {how_to_install('s3')}.")
        import botocore.session

        self._bucket, self._name = bucket, bucket.removeprefix("s3://")
        self.anonymous = os.environ.get("AWS_SKIP_SIGNATURE", "").lower() in _TRUE
        pays = os.environ.get("AWS_REQUEST_PAYER", "").lower() in (*_TRUE, "requester")
        self._common = {"Bucket": self._name} | ({"RequestPayer": "requester"} if pays else {})
        with _explained(bucket):
            self._session = botocore.session.Session()
            self.attempts: int = self._session.get_config_variable("max_attempts") or default_attempts
            bundle = self._session.get_config_variable("ca_bundle") or os.environ.get("REQUESTS_CA_BUNDLE")
            self.certificates = _read_certificates(bundle) if bundle else None
            self._client = self._connect(os.environ.get("AWS_REGION") or None)
            region, meta = self._region(), self._client.meta
            if region and region != meta.region_name and meta.endpoint_url.endswith(".amazonaws.com"):
                self._client = self._connect(region)
        meta = self._client.meta
        virtual = (meta.config.s3 or {}).get("addressing_style") == "virtual"
        virtual &= "AWS_ENDPOINT_URL_S3" not in os.environ  # obstore takes that one as it stands.
        self.endpoint: str = meta.endpoint_url.replace("://", f"://{self._name}." if virtual else "://")
        self.options = {
            "aws_region": "us-east-1" if meta.region_name == "aws-global" else meta.region_name,
            "aws_endpoint": self.endpoint,
            "aws_virtual_hosted_style_request": str(virtual).lower(),
            "aws_skip_signature": str(self.anonymous).lower(),
            "aws_request_payer": str(pays).lower(),
        }
        """In the words of object_store, for obstore and Lance alike."""

    def credentials(self) -> dict[str, Any]:
        """The present ones, as obstore's credential provider. botocore renews those that are temporary."""
        with _explained(self._bucket):
            keys = self._session.get_credentials().get_frozen_credentials()
        keep_secret(keys.access_key, keys.secret_key, keys.token)
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(UTC) + timedelta(minutes=6),  # obstore asks again with five left.
        }

    def copy_in_parts(self, source_key: str, key: str, size_bytes: int, metadata: dict[str, str]) -> None:
        """The object appears whole at the end, or not at all."""
        origin, target = {"Bucket": self._name, "Key": source_key}, {**self._common, "Key": key}

        def copy_part(first: int) -> dict[str, Any]:
            number, last = first // COPY_PART_BYTES + 1, min(first + COPY_PART_BYTES, size_bytes) - 1
            done = self._client.upload_part_copy(
                **target, PartNumber=number, CopySource=origin, CopySourceRange=f"bytes={first}-{last}"
            )
            return {"PartNumber": number, "ETag": done["CopyPartResult"]["ETag"]}

        with _explained(f"{self._bucket}/{key}"):
            target["UploadId"] = self._client.create_multipart_upload(**target, Metadata=metadata)["UploadId"]
            parts = list(concurrently(copy_part, range(0, size_bytes, COPY_PART_BYTES), 8))
            self._client.complete_multipart_upload(**target, MultipartUpload={"Parts": parts})

    def abort_uploads(self, prefix: str) -> None:
        with _explained(f"{self._bucket}/{prefix}"):
            for page in self._client.get_paginator("list_multipart_uploads").paginate(
                **self._common, Prefix=prefix
            ):
                for each in page.get("Uploads", ()):
                    self._client.abort_multipart_upload(
                        **self._common, Key=each["Key"], UploadId=each["UploadId"]
                    )

    def _connect(self, region: str | None) -> Any:
        from botocore import UNSIGNED
        from botocore.config import Config

        config = Config(
            connect_timeout=10,
            retries={"mode": "standard", "total_max_attempts": self.attempts},
            request_checksum_calculation="when_required",  # Many servers besides AWS refuse the newer ones.
            **({"signature_version": UNSIGNED} if self.anonymous else {}),
        )
        try:
            return self._session.create_client("s3", region, config=config)
        except ValueError:
            raise ConfigError(
                "The S3 endpoint or region is not valid. AWS_ENDPOINT_URL must look like https://host:port."
            ) from None

    def _region(self) -> str | None:
        """Where the bucket is. Credentials that reach only a prefix are refused here, and still told."""
        from botocore.exceptions import ClientError

        try:
            response = self._client.head_bucket(Bucket=self._name)
        except ClientError as error:
            response = error.response
            if response["ResponseMetadata"]["HTTPStatusCode"] == 404:
                raise refusal(self._bucket, 404, "NoSuchBucket") from None
        return response["ResponseMetadata"]["HTTPHeaders"].get("x-amz-bucket-region")


def _read_certificates(bundle: str) -> str:
    try:
        return Path(bundle).read_text(errors="replace")
    except OSError as error:
        raise ConfigError(f"Cannot read {bundle}: {error.strerror}. Correct AWS_CA_BUNDLE.") from None


@contextmanager
def _explained(url: str) -> Iterator[None]:
    """Turn botocore's errors into ours. Neither its words nor the server's are passed on."""
    from botocore import exceptions

    try:
        yield
    except exceptions.ClientError as error:
        status = error.response["ResponseMetadata"]["HTTPStatusCode"]
        raise refusal(url, status, error.response.get("Error", {}).get("Code")) from None
    except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
        raise ConfigError(
            f"{url} needs credentials, and none were found. Set {SETTINGS['s3://'].credentials}. "
            "For a public bucket, set AWS_SKIP_SIGNATURE=true."
        ) from None
    except exceptions.ProfileNotFound as error:
        raise ConfigError(f"{url}: {error}. Correct AWS_PROFILE.") from None
    except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise untrusted(url) from None
        raise unreachable(url, type(error).__name__) from None
    except exceptions.BotoCoreError as error:
        raise BucketError(f"Cannot use {url} ({type(error).__name__}). Check the AWS settings.") from None
