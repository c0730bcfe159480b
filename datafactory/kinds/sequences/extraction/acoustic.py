"""Log-mel bands and energy as Kaldi computes them, and pitch as Praat does, 100 times a second."""

import numpy as np

from datafactory.kinds.sequences.extraction.pieces import Rows
from datafactory.media.video.clip import Clip

SAMPLE_RATE = 16000
ROWS_PER_SECOND = 100
HOP = SAMPLE_RATE // ROWS_PER_SECOND

_WINDOW = 400
_FULL_SCALE = 32768  # Kaldi works on 16-bit values.
_LOWEST_HZ, _HIGHEST_HZ = 75, 600
_PITCH_MARGIN = (
    240  # Praat's window is three periods of the lowest pitch: this much more than a row, each side.
)
_CONTEXT_ROWS = 50  # Praat chooses a path through its candidates, so it needs to see past a piece's ends.
_QUIETEST_VOICE = 0.003


def dimension_names(mel_bands: int) -> list[str]:
    return [*(f"log_mel_{band}" for band in range(mel_bands)), "log_energy", "pitch_hz", "voicing"]


def acoustic_rows(clip: Clip, mel_bands: int) -> Rows:
    """Row k is the window centred on k / 100 to (k + 1) / 100 s. A video with no sound has one masked row."""
    if not clip.has_audio:
        nothing = np.zeros((1, len(dimension_names(mel_bands))), np.float32)
        return Rows.of(np.array([[clip.start_seconds, clip.end_seconds]]), nothing, np.zeros(1, bool))
    first, stop = (round(seconds * ROWS_PER_SECOND) for seconds in (clip.start_seconds, clip.end_seconds))
    margin = _CONTEXT_ROWS * HOP
    samples = clip.audio(
        SAMPLE_RATE, (first * HOP - margin) / SAMPLE_RATE, (stop * HOP + margin) / SAMPLE_RATE
    )
    samples = np.nan_to_num(samples, copy=False, posinf=0, neginf=0)
    overhang = (_WINDOW - HOP) // 2
    bands = _filter_bank(samples[margin - overhang : len(samples) - margin + overhang], mel_bands)
    voice = pitch(samples)[_CONTEXT_ROWS:-_CONTEXT_ROWS]
    edges = np.arange(first, stop + 1) / ROWS_PER_SECOND
    features = np.concatenate([bands[:, 1:], bands[:, :1], voice], axis=1, dtype=np.float32)
    return Rows.of(np.stack([edges[:-1], edges[1:]], axis=1), features)


def pitch(samples: np.ndarray) -> np.ndarray:
    """For each hop: the pitch in Hz, NaN where there is no voice, and how periodic the sound is, from 0 to 1."""
    import parselmouth

    found = np.tile([np.nan, 0.0], (len(samples) // HOP, 1))
    peak = float(np.abs(samples).max(initial=0))
    if peak > _QUIETEST_VOICE:
        # The one sample more keeps Praat from rounding the count of frames down.
        sound = parselmouth.Sound(
            np.pad(samples[: len(found) * HOP], (_PITCH_MARGIN, _PITCH_MARGIN + 1)), SAMPLE_RATE
        )
        track = sound.to_pitch_ac(
            time_step=1 / ROWS_PER_SECOND,
            pitch_floor=_LOWEST_HZ,
            pitch_ceiling=_HIGHEST_HZ,
            silence_threshold=_QUIETEST_VOICE / peak,  # a fixed level, whatever else the piece holds
        ).selected_array
        voiced = track["frequency"] > 0
        found[voiced] = np.stack([track["frequency"], track["strength"]], axis=1)[voiced]
    return found


def _filter_bank(samples: np.ndarray, mel_bands: int) -> np.ndarray:
    """The log energy, then the bands."""
    import kaldi_native_fbank as kaldi

    options = kaldi.FbankOptions()
    options.frame_opts.dither, options.mel_opts.num_bins, options.use_energy = 0, mel_bands, True
    options.energy_floor = 1
    bank = kaldi.OnlineFbank(options)
    for at in range(0, len(samples), SAMPLE_RATE):
        bank.accept_waveform(SAMPLE_RATE, (samples[at : at + SAMPLE_RATE] * _FULL_SCALE).tolist())
    rows = np.array([bank.get_frame(row) for row in range(bank.num_frames_ready)], np.float32)
    # Below one 16-bit step there is only rounding. Digital silence would be -16, and swamp a word's mean.
    return np.maximum(rows.reshape(-1, mel_bands + 1), 0)
