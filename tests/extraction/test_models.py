"""Whisper on speech that espeak-ng makes, and an image model against transformers used directly."""

import shutil
import subprocess

import numpy as np
import pytest

from datafactory.errors import ConfigError, DataFactoryError
from datafactory.kinds.sequences.extraction.models.pretrained import find_model
from datafactory.video import VideoReader
from tests.extraction.talks import ENERGY, WORDS, failures, run

pytestmark = pytest.mark.models

WHISPER, DINO = "openai/whisper-tiny", "facebook/dinov2-small"
# The second lies across a window's nominal edge. After the third come only noise and silence.
SENTENCES = {
    2: "this is a test of the system",
    23: "please open the window and close the door",
    33: "thank you for your time",
}


def test_speech_becomes_words_at_the_times_they_are_said(studio, ffmpeg):
    espeak = shutil.which("espeak-ng") or pytest.fail("install espeak-ng to run this test")
    ends = {}
    for at, sentence in SENTENCES.items():
        subprocess.run(
            [espeak, "-v", "en-us", "-s", "140", "-z", "-w", studio.folder / f"{at}.wav", sentence],
            check=True,
        )
        ends[at] = at + (studio.folder / f"{at}.wav").stat().st_size / 2 / 22050
    inputs = " ".join(f"-i {at}.wav" for at in SENTENCES)
    delays = "".join(f"[{number + 2}]adelay={at * 1000}[a{number}];" for number, at in enumerate(SENTENCES))
    studio.talk("captioned")
    studio.talk("mute", pitch_hz=None, text=None)
    run(
        ffmpeg,
        f"-f lavfi -i color=gray:32x32:r=10:d=70 -f lavfi -i anoisesrc=d=70:a=0.002:r=22050:seed=1 {inputs} "
        f"-filter_complex {delays}[1][a0][a1][a2]amix=4:normalize=0 -pix_fmt yuv420p videos/said.mp4",
        studio.folder,
    )
    studio.configure(modalities={"words": WORDS | {"transcribe": True, "model": WHISPER}})
    assert not failures(studio.build())

    row, words = studio.rows()["said"], studio.parquet("words")
    said = words[words.video_id == "said"]
    heard = zip(row["words"], " ".join(SENTENCES.values()).split(), strict=True)
    assert sum(word.lower() != spoken for word, spoken in heard) <= 2, row["words"]
    for at, sentence in SENTENCES.items():
        own = said[(said.start > at - 0.3) & (said.end < ends[at] + 0.3)]
        assert len(own) == len(sentence.split())
        assert own.start.min() == pytest.approx(at, abs=0.3) and own.end.max() == pytest.approx(
            ends[at], abs=0.3
        )
    assert np.array(row["acoustic"])[:, ENERGY].min() > 16
    assert dict(zip(words.video_id, words.origin, strict=True)) == {"said": WHISPER, "captioned": "vtt"}
    assert studio.sources().reason["videos/mute.mp4"] == "it has no captions and no audio"
    assert studio.build().computed == 0


def test_frames_are_embedded_as_transformers_embeds_them(studio):
    import torch
    from transformers import AutoImageProcessor, AutoModel

    path = studio.talk("a")
    studio.configure(
        modalities={"acoustic": None, "visual": {"from": "walks", "extract": "visual", "fps": 1}}
    )
    assert not failures(studio.build())

    pictures = list(VideoReader(path, height=384).get_batch([0, 10, 20]))
    with torch.inference_mode():
        inputs = AutoImageProcessor.from_pretrained(DINO)(images=pictures, return_tensors="pt")
        expected = AutoModel.from_pretrained(DINO)(**inputs).pooler_output.numpy()
    assert np.abs(expected[0] - expected[1]).max() > 0.1
    np.testing.assert_allclose(studio.rows()["a"]["visual"], expected, atol=1e-3)


def test_a_classifier_in_a_folder_gives_its_first_token_and_not_a_random_pooling(studio):
    import torch
    import transformers

    config = transformers.ViTConfig(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=2, intermediate_size=8
    )
    model, processor = transformers.ViTForImageClassification(config).eval(), transformers.ViTImageProcessor()
    model.save_pretrained(studio.folder / "vit")
    processor.save_pretrained(studio.folder / "vit")
    path = studio.talk("a")
    studio.configure(modalities={"visual": {"from": "walks", "extract": "visual", "model": "vit", "fps": 1}})
    assert not failures(studio.build())
    with torch.inference_mode():
        inputs = processor(
            images=list(VideoReader(path, height=384).get_batch([0, 10, 20])), return_tensors="pt"
        )
        expected = model.vit(**inputs).last_hidden_state[:, 0].numpy()
    np.testing.assert_allclose(studio.rows()["a"]["visual"], expected, atol=1e-4)

    transformers.ViTForImageClassification(config).save_pretrained(studio.folder / "vit")
    with (
        studio.session(workers=1, locked=True) as session,
        pytest.raises(DataFactoryError, match="edited: vit"),
    ):
        session.build("spoken")


def test_a_name_that_is_neither_a_folder_nor_a_model_is_a_config_error(tmp_path):
    with pytest.raises(ConfigError, match=r"Cannot get the model 'no/such/model'\. Give a folder, or a name"):
        find_model("no/such/model", tmp_path / "absent")


def test_a_download_reports_its_bytes_and_draws_no_bar_of_its_own(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    heard = []
    find_model(DINO, tmp_path / "absent", on_bytes=lambda *counts: heard.append(counts))
    (weights,) = tmp_path.glob("*/snapshots/*/model.safetensors")
    done, totals = zip(*heard, strict=True)
    assert list(done) == sorted(done) and 0 < done[-1] <= max(totals)
    assert max(totals) == pytest.approx(weights.stat().st_size, rel=0.01)
    assert "%|" not in "".join(capfd.readouterr())
