"""The signals and fingerprints of decoded images, in the forms that filters and the search for copies take."""

from itertools import repeat

import numpy as np

from datafactory.catalog.duplicates.neighbours import STILLS
from datafactory.engine.curating import Measured
from datafactory.engine.duplicates import Fingerprints
from datafactory.kinds.images.packs import read_spans
from datafactory.kinds.images.photos import Photos
from datafactory.kinds.images.rendering import THUMBNAIL_SIDE
from datafactory.media.signals import PICTURE_SIGNALS
from datafactory.storage.blobs import Blobs

_PRINT_BYTES = THUMBNAIL_SIDE**2


def measured(photos: Photos, blobs: Blobs) -> Measured:
    """A row for each sample. `object` is the number of its box, from 1."""
    return Measured(
        noun="boxes" if photos.pairs else "images",
        sources=photos.sources,
        owners=photos.owners,
        signals=dict(zip(PICTURE_SIGNALS, photos.samples["signals"].T, strict=True)),
        places={"object": photos.samples["object"].astype(np.int64)},
        fingerprints=lambda: _fingerprints(photos, blobs),
        classes=photos.class_names if photos.pairs else None,
    )


def _fingerprints(photos: Photos, blobs: Blobs) -> Fingerprints:
    """An image's fingerprint is of all of it, whatever its samples show."""
    files = photos.files
    ones, offsets = np.ones(len(files), np.int64), files["offset"] + files["bytes"] - _PRINT_BYTES
    spans = zip(map(photos.packs.__getitem__, files["pack"]), offsets, repeat(_PRINT_BYTES))
    sources = [photos.sources[place] for place in files["source"]]
    identity = files["key"].tobytes()
    return Fingerprints(
        sources, identity, THUMBNAIL_SIDE, STILLS, ones, ones, lambda: read_spans(blobs, spans)
    )
