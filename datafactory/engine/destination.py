"""Where a build publishes: a folder, or a bucket."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import cast

from datafactory.engine.build import Build
from datafactory.engine.progress import Activity
from datafactory.storage.bucket.path import BucketPath
from datafactory.storage.folder import FolderStorage
from datafactory.storage.layout import published_folder
from datafactory.storage.publish import Publisher
from datafactory.storage.remote.lease import Lease
from datafactory.storage.remote.storage import BucketStorage


@contextmanager
def bucket_lease(build: Build) -> Iterator[None]:
    """The local lock keeps out this machine's other builds, and this keeps out those of other machines."""
    folder = cast(BucketPath, published_folder(build.project, build.name))
    publisher_for(build).refuse_unknown_folder()  # Before anything is written, the lease included.
    lease = Lease(folder, build.layout)
    lease.acquire(
        lambda host: build.tell(f"{build.name} is being built on {host}. Waiting for it to finish.")
    )
    build.lease = lease
    try:
        yield
    finally:
        lease.release()


def publisher_for(build: Build) -> Publisher:
    if not build.project.bucket:
        return Publisher(FolderStorage(build.layout, build.name, build.tell), build.project.file)
    activity = Activity(f"{build.name}: Uploading", 0, "bytes")

    def report(done_bytes: int, total_bytes: int, last: bool) -> None:
        if not activity.total:
            activity.started = time.monotonic()
        activity.done, activity.total, activity.finished = done_bytes, total_bytes, last
        build.tell(activity)

    folder = published_folder(build.project, build.name)
    return Publisher(BucketStorage(folder, build.layout, build.lease, build.tell, report), build.project.file)
