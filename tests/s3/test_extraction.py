import pytest
import yaml

from datafactory.sequences import read_frames
from tests.extraction.talks import ACOUSTIC, WALKS, WORDS, talk_bytes, vtt
from tests.video.clips import read_number

pytestmark = pytest.mark.s3


def test_videos_and_captions_in_a_bucket_become_words_that_lead_back_to_frames_there(lab, prefix):
    prefix.put({"in/talk.mp4": talk_bytes(200), "in/talk.en.vtt": vtt([(1, 1.2, "hello")]).encode()})
    datasets = {
        "walks": WALKS | {"sources": [f"{prefix.url}/in"]},
        "spoken": {"kind": "sequences", "modalities": {"words": WORDS, "sound": ACOUSTIC}, "pivot": "words"},
    }
    lab.file.write_text(yaml.safe_dump({"root": f"{prefix.url}/out", "datasets": datasets}))
    with lab.session(workers=1) as session:
        assert session.build("spoken").receipt.counts["coverage"]["sound"]["covered"] == 1
    frames = read_frames(f"{prefix.url}/out/spoken", "talk")["frame"].to_pylist()
    assert [read_number(frame) for frame in frames] == [10, 11]
    assert "the same as in walks" in " ".join(lab.cli("verify", "spoken").stdout.split())
