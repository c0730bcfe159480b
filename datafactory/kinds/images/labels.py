"""Which class, and which ready-made split, each image file belongs to."""

import os
from collections.abc import Sequence

from datafactory.config import Project
from datafactory.config.images import ImagesConfig
from datafactory.engine.source import Source
from datafactory.ingest.folder_labels import label_by_folders
from datafactory.storage.bucket.address import is_s3


def label_images(images: Sequence[Source], project: Project, config: ImagesConfig) -> None:
    """A manifest's label wins, and then the class folder. One flat folder of images is not a class."""
    given = [image.label for image in images]
    label_by_folders(images)
    by_folders = config.labels == "folders" and (
        any(image.folders for image in images) or len({image.label for image in images} - {None}) > 1
    )
    listed = {entry.rstrip("/") if is_s3(entry) else str(project.path(entry)) for entry in config.sources}
    has_manifest_labels = any(given)
    for image, label in zip(images, given, strict=True):
        left_blank = (
            has_manifest_labels and not image.folders and os.path.dirname(image.location) not in listed
        )
        if config.boxes:
            image.label = None
        elif left_blank or not by_folders:
            image.label = label
