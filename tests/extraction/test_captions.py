import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datafactory.errors import BadInput
from datafactory.media.captions import read_captions
from tests.extraction.talks import stamp, vtt

TYPICAL = "This is the first subtitle This is the second subtitle"
THIRD = f"{TYPICAL} Second subtitle with second line This is the third subtitle"
# For each real file: its first words, how many it has, the last one with its span, and whether times are estimated.
REAL = {
    "SA1_multi_speaker.srt": (
        "She had your dark suit in greasy wash water all year She",
        88,
        "year",
        31.98,
        True,
    ),
    "bobby_words.TextGrid": ("BOBBY RIPPED THE LEDGER", 4, "LEDGER", 1.117, False),
    "bobby_words_with_newlines_longfile.TextGrid": ("BOBBY RIPPED THE LEDGER", 4, "LEDGER", 1.117, False),
    "mary.TextGrid": ("mary rolled the barrel", 4, "barrel", 1.518, False),
    "fixture.json3": ("The thing nobody tells you about funding is simple You", 45, "growth", 46.9, False),
    "typical.srt": (THIRD, 20, "subtitle", 7208.901, True),
    "typical_missing_sequence.srt": (THIRD, 20, "subtitle", 7208.901, True),
    "typical_with_byte_order_mark.srt": (THIRD, 20, "subtitle", 7208.901, True),
    "typical_with_tags.srt": (THIRD, 79, "line", 24.901, True),
    "typical_with_comments.vtt": (TYPICAL, 10, "subtitle", 3.456, True),
    "with_bom.vtt": (TYPICAL, 10, "subtitle", 3.456, True),
    "with_tags.vtt": (f"{TYPICAL} This is the third subtitle This is the fourth", 20, "subtitle", 7, True),
    "with_overlapping_timestamps.vtt": ("Displayed at Appears", 32, "second", 7, True),
    "youtube_auto_old.vtt": (
        "the man who inspired the character Gordon Gekko Asher edelman",
        37,
        "endorsement",
        13.279,
        False,
    ),
    "youtube_auto_old_excerpt.vtt": ("yeah what this will happen is I'm telling", 8, "telling", 305.4, False),
}
REFUSED = {
    "typical_utf16le.srt": "is not UTF-8 text",
    "bobby_phones_elan.TextGrid": "no tier of words.*'phone'",
}


@pytest.fixture
def read(tmp_path):
    def words(content, suffix=".vtt", encoding="utf-8", **options):
        (path := tmp_path / f"talk{suffix}").write_bytes(content.encode(encoding))
        return read_captions(path, **options)

    return words


def texts(words):
    return " ".join(word.text for word in words)


def test_every_real_file_is_read_or_refused_with_its_cause(corpus):
    files = sorted((corpus / "media/subtitles").iterdir())
    assert {file.name for file in files} == {*REAL, *REFUSED}
    for file in files:
        if file.name in REFUSED:
            with pytest.raises(BadInput, match=f"{file.name}.*{REFUSED[file.name]}"):
                read_captions(file)
            continue
        words, (opening, count, last, end, estimated) = read_captions(file), REAL[file.name]
        assert texts(words).startswith(opening), file.name
        assert (len(words), words[-1].text) == (count, last), file.name
        assert words[-1].end_seconds == pytest.approx(end, abs=1e-3), file.name
        assert {word.estimated for word in words} == {estimated}, file.name


def rolling(lines, hold_seconds):
    """As YouTube writes them: a cue with the line before and the new one, then a cue that holds the new one."""
    cues, before = [], " "
    for line, following in pairwise([*lines, [(lines[-1][-1][0] + 0.5, "")]]):
        (start, first), end = line[0], following[0][0]
        timed = first + "".join(f"<{stamp(at)}><c> {word}</c>" for at, word in line[1:])
        cues.append((start, end - hold_seconds, f"{before}\n{timed}"))
        before = " ".join(word for _, word in line)
        cues.append((end - hold_seconds, end, f"{before}\n "))
    return cues


@st.composite
def spoken_lines(draw):
    """Few distinct words, so that lines often repeat. The first line has more than one."""
    shape = draw(st.lists(st.lists(st.sampled_from(["no", "yes"]), min_size=1, max_size=3), max_size=6))
    clock = iter(range(draw(st.sampled_from([0, 14398])), 10**6))
    return [[(next(clock) / 4, word) for word in line] for line in [["well", "so"], *shape]]


@given(spoken_lines(), st.sampled_from([0.01, 0.25]))
def test_rolling_captions_and_json3_give_each_word_once_at_its_own_time(
    tmp_path_factory, lines, hold_seconds
):
    folder, said = tmp_path_factory.getbasetemp(), [word for line in lines for word in line]
    events = [
        {
            "tStartMs": line[0][0] * 1000,
            "dDurationMs": 4000,
            "segs": [{"utf8": f" {word}", "tOffsetMs": (at - line[0][0]) * 1000} for at, word in line],
        }
        for line in lines
    ]
    (folder / "a.vtt").write_text(vtt(rolling(lines, hold_seconds)))
    (folder / "a.json3").write_text(json.dumps({"events": [{"tStartMs": 0}, *events]}))
    for name in ("a.vtt", "a.json3"):
        words = read_captions(folder / name)
        assert [(word.start_seconds, word.text) for word in words] == said
        assert [word.end_seconds for word in words[:-1]] == [at for at, _ in said[1:]]
        assert not any(word.estimated for word in words)


def test_rolling_captions_converted_to_srt_lose_their_repeats_and_are_estimated(read):
    cues = [
        (0, 1.99, "\nwe walk"),
        (1.99, 2, "we walk\n "),
        (2, 3.99, "we walk\nto town"),
        (3.99, 4, "to town"),
    ]
    words = read(
        "".join(f"{n}\n{stamp(a)} --> {stamp(b)}\n{text}\n\n" for n, (a, b, text) in enumerate(cues)), ".srt"
    )
    assert texts(words) == "we walk to town" and all(word.estimated for word in words)
    assert (words[2].start_seconds, words[3].end_seconds) == (2, 4)


def test_a_speaker_who_says_the_same_again_is_not_taken_for_rolling(read):
    assert texts(read(vtt([(0, 1, "No."), (1, 2, "No."), (2, 3, "No.")]))) == "No No No"


def test_a_cue_is_shared_by_letters_and_a_word_with_only_a_start_does_not_fill_a_pause(read):
    assert read(vtt([(1, 2, "a longest")])) == [("a", 1, 1.2, True), ("longest", 1.2, 2, True)]
    assert read(vtt([(1, 30, "Hel<00:01.200>lo <00:01.500>you")])) == [
        ("Hello", 1, 1.5, False),
        ("you", 1.5, 3.5, False),
    ]


@pytest.mark.parametrize(
    ("shown", "spoken"),
    [
        ("[Music] \u266a la la \u266a (SIGHS)", "la la"),
        ("(laughs)\n- Yes (I think)...\n- No\u2014never", "Yes I think No never"),
        (">> DR. WHO: It's 10:30, OK?", "It's 10:30 OK"),
        ("<v Ann>$5, or 10% of C++</v> &amp; 3 < 4", "$5 or 10% of C++ 3 4"),
        ("\u00bfQue\u0301? \u0939\u0948\u0902\u0964", "Qu\u00e9 \u0939\u0948\u0902"),
        ("\u4f60\u597d\u3002<ruby>\u6f22<rt>kan</rt></ruby>", "\u4f60 \u597d \u6f22"),
        ("NOTE this\n1984", "NOTE this 1984"),
    ],
)
def test_only_speech_is_kept(read, shown, spoken):
    assert texts(read(vtt([(0, 5, shown), (5, 6, "")]))) == spoken


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("gap", ["", "\n", "\n \n\n"])
def test_srt_reads_the_same_however_its_lines_end_and_its_cues_are_parted(read, line_end, gap):
    content = f"\ufeff1\n0:00:01,5 --> 0:00:02,000\n42\n{gap}2\n00:00:03.000-->00:00:04.000 X1:0\n<i>end</i>"
    assert read(content.replace("\n", line_end), ".SRT") == [("42", 1.5, 2, True), ("end", 3, 4, True)]


def test_vtt_names_of_cues_notes_and_styles_are_not_words(read):
    head = "WEBVTT\n\nSTYLE\n::cue { color: red }\n\nintro\n"
    assert (
        texts(read(f"{head}00:01.000 --> 00:02.000\none\n\nNOTE a\nb\n\nend\n00:02.000 --> 00:03.000\ntwo"))
        == "one two"
    )


def grid(**tiers):
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", -1, 9, "<exists>", len(tiers)]
    for name, intervals in tiers.items():
        lines += ['"IntervalTier"', f'"{name}"', -1, 9, len(intervals)]
        lines += [field for start, end, label in intervals for field in (start, end, f'"{label}"')]
    return "\n".join(map(str, lines)) + "\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_textgrid_gives_the_words_of_every_speaker_without_pauses(read, encoding):
    tiers = {
        "a - words": [(-1, 1e-5, "caf\u00e9"), (1, 2, "sp"), (3, 9, "long")],
        "a - phones": [(0, 1, "k")],
    }
    words = read(grid(**tiers, **{"b - words": [(2, 3, "yes")]}), ".TextGrid", encoding)
    assert words == [("caf\u00e9", -1, 1e-5, False), ("yes", 2, 3, False), ("long", 3, 9, False)]


def test_a_textgrid_with_no_tier_of_words_needs_one_named_unless_it_has_only_one_of_text(read):
    both = grid(Ann=[(0, 1, "hi there")], gloss=[(0, 1, "greeting")])
    with pytest.raises(BadInput, match=r"'Ann', 'gloss'.*`tier`"):
        read(both, ".TextGrid")
    words = read(both, ".TextGrid", tier="Ann")
    assert words == read(grid(Ann=[(0, 1, "hi there")], phones=[]), ".TextGrid")
    assert [(word.text, word.estimated) for word in words] == [("hi", True), ("there", True)]


@pytest.mark.parametrize(
    ("content", "suffix", "message"),
    [
        (vtt([(2, 1, "x")]), ".vtt", "line 3: the cue ends before it starts"),
        ("1\n00:00:01,000 --> 00:0", ".srt", None),
        ("1\n00:00:01,000 -> 00:00:02,000\nx", ".srt", "line 2: cannot read the times"),
        ("1\n00:00:01,000 --> soon\nx", ".srt", "line 2: cannot read the times"),
        ("<html>Not found</html>", ".vtt", "has no cues"),
        ('{"events": [', ".json3", "is not json3"),
        (grid(words=[(0, 1, "x")])[:-8], ".TextGrid", "cannot be read as a TextGrid"),
        ("x", ".ass", "is not a caption file"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(read, content, suffix, message):
    with pytest.raises(BadInput, match=f"talk{suffix}.*{message or ''}"):
        read(content, suffix)
