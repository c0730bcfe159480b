"""The settings of a modality that is extracted from a video dataset."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, JsonValue, StrictBool

from datafactory.config.dataset import Model, Number, Text, Whole, nearest

FUNCTION = re.compile(r".+:[^\W\d]\w*")


def _language(code: str) -> str:
    if not re.fullmatch(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8})*", code):
        raise ValueError(f"'{code}' is not a language code, such as en, de or pt-BR.")
    return code.lower().replace("_", "-")


def _function(name: str) -> str:
    if not FUNCTION.fullmatch(name):
        raise ValueError(f"cannot extract '{name}'. {nearest(name, [*BUILT_IN, 'module:function'])}")
    return name


class Extracted(Model):
    dataset: Text = Field(alias="from")
    """The video dataset whose sources are read."""
    extract: str

    @property
    def needs_audio(self) -> bool:
        return False


class MayUseGpu(Extracted):
    gpus: Annotated[Number, Field(ge=0, le=1, exclude=True)] = 0
    """The share of a GPU that a cluster reserves for each task. It does not change what is published."""


class Words(MayUseGpu):
    """From captions beside the video or downloaded with it. Without any, from Whisper."""

    extract: Literal["words"]
    language: Annotated[Text, AfterValidator(_language)] | None = None
    """Which captions to take, and what Whisper hears. By default, the video's own or only language."""
    captions: Text | None = None
    """A folder of caption files, if they are not beside the videos."""
    tier: Text | None = None
    """The tier of a TextGrid. By default, those that are named as words."""
    transcribe: StrictBool = True
    """Whether a video with no captions is transcribed, or left out."""
    model: Text = "openai/whisper-small"

    @property
    def needs_audio(self) -> bool:
        return self.transcribe


class WordVectors(Extracted):
    extract: Literal["word_vectors"]
    vectors: Text
    """A GloVe or fastText text file."""
    words: Text | None = None
    """The modality whose words are looked up, if there are several."""


class Acoustic(Extracted):
    extract: Literal["acoustic"]
    mel_bands: Annotated[Whole, Field(ge=4, le=120)] = 40

    @property
    def needs_audio(self) -> bool:
        return True


class Visual(MayUseGpu):
    extract: Literal["visual"]
    model: Text = "facebook/dinov2-small"
    """A name on the Hugging Face Hub, or a folder."""
    fps: Annotated[Number, Field(ge=0.001, le=1000)] | None = None
    """Frames to embed for each second. By default, those that the video dataset stores."""


class Custom(MayUseGpu):
    extract: Annotated[Text, AfterValidator(_function)]
    """`module:function` or `file.py:function`."""
    version: Text = "1"
    """Change it when the result changes for a reason that is not in the function's own file."""
    options: dict[str, JsonValue] = Field({})
    """Keyword arguments for the function."""

    @property
    def needs_audio(self) -> bool:
        return True


BUILT_IN = ("words", "word_vectors", "acoustic", "visual")


def modality_tag(modality: Any) -> str:
    """Which model a modality's settings belong to. The brackets keep it from being taken for a key."""
    if isinstance(modality, Extracted):
        modality = {"extract": modality.extract}
    if not isinstance(modality, dict) or not {"from", "extract"} & set(modality):
        return "(file)"
    return f"({modality['extract']})" if modality.get("extract") in BUILT_IN else "(custom)"
