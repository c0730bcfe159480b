"""The signals and fingerprints of decoded images, in the forms that filters and the search for copies take."""

from collections.abc import Sequence

import numpy as np

from datafactory.curation.duplicates import STILLS
from datafactory.curation.signals import PICTURE_SIGNALS
from datafactory.images.packs import read_spans
from datafactory.images.photos import Photo
from datafactory.images.rendering import PRINT_SIDE
from datafactory.pipeline.duplicates import Fingerprints
from datafactory.pipeline.filtering import Measured
from datafactory.store.blobs import Blobs

_PRINT_BYTES = PRINT_SIDE**2


def measured(photos: Sequence[Photo]) -> Measured:
    """A row for each sample. `object` is the number of its box, from 1."""
    values = np.frombuffer(b"".join([photo.packed.signals for photo in photos]), "<f4")
    signals = dict(zip(PICTURE_SIGNALS, values.reshape(-1, len(PICTURE_SIGNALS)).T, strict=True))
    sources = [photo.source for photo in photos for region in photo.packed.regions if region]
    objects = [at for photo in photos for at, region in enumerate(photo.packed.regions, 1) if region]
    return Measured(
        "boxes" if photos and photos[0].annotated else "images", sources, signals, {"object": objects}
    )


def fingerprints(photos: Sequence[Photo], blobs: Blobs) -> Fingerprints:
    """An image's fingerprint is of all of it, whatever its samples show."""
    packed = (photo.packed for photo in photos)
    spans = ((each.pack, each.offset + each.size_bytes - _PRINT_BYTES, _PRINT_BYTES) for each in packed)
    ones = [1] * len(photos)
    identity = b"".join([photo.key for photo in photos])
    return Fingerprints(
        [photo.source for photo in photos],
        identity,
        PRINT_SIDE,
        STILLS,
        ones,
        ones,
        lambda: read_spans(blobs, spans),
    )
