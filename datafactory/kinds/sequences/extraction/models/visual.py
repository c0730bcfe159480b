"""An embedding of each frame, from a pretrained image model."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from datafactory.errors import BadInput
from datafactory.kinds.sequences.extraction.models.pretrained import Pretrained, load
from datafactory.kinds.sequences.extraction.pieces import Rows
from datafactory.media.video.clip import Clip

_FRAMES_AT_ONCE = 16


def visual_rows(clip: Clip, pretrained: Pretrained, fps: float, short_edge: int) -> Rows:
    """Damaged frames have no row, so the words over them are masked."""
    frames = (frame for frame in clip.frames(fps, short_edge) if frame.rgb is not None)
    spans, parts = [], []
    while batch := list(islice(frames, _FRAMES_AT_ONCE)):
        spans += [frame[:2] for frame in batch]
        parts.append(_embed(pretrained, [frame.rgb for frame in batch]))
    return Rows.of(
        np.reshape(spans, (-1, 2)), np.concatenate(parts) if parts else np.zeros((0, 0), np.float32)
    )


def _embed(pretrained: Pretrained, pictures: Sequence[np.ndarray | None]) -> np.ndarray:
    """The model's pooled output. Where its files have no pooling layer, which would be random, the first token."""
    import torch

    try:
        model, processor, missing = load(pretrained, "AutoModel", "AutoImageProcessor")
    except (OSError, ValueError, ImportError) as error:
        reason = str(error).strip().splitlines()[0]
        raise BadInput(f"{pretrained.location} cannot be loaded as an image model: {reason}") from None
    if lacking := [name for name in missing if "pooler" not in name]:
        raise BadInput(f"{pretrained.location} lacks weights, such as {lacking[0]}. Choose another `model`.")
    inputs = processor(images=pictures, input_data_format="channels_last", return_tensors="pt").to(
        model.device
    )
    with torch.inference_mode():
        output = getattr(model, "get_image_features", model)(**inputs)
    pooled = None if missing else getattr(output, "pooler_output", None)
    return (output.last_hidden_state[:, 0] if pooled is None else pooled).flatten(1).cpu().numpy()
