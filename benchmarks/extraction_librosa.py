"""A plain script for the same job: `extraction_librosa.py VIDEO CAPTIONS OUT.npz yin|pyin`. It needs ffmpeg."""

import re
import sys
import warnings

import librosa
import numpy as np

video, captions, out, tracker = sys.argv[1:]
warnings.simplefilter("ignore")

with open(captions) as file:
    found = re.findall(r"<(\d+):(\d+):([\d.]+)><c> (\w+)</c>", file.read())
words = [word for *_, word in found]
starts = np.array([3600 * int(hours) + 60 * int(minutes) + float(rest) for hours, minutes, rest, _ in found])

samples, rate = librosa.load(video, sr=16000)
mel = librosa.feature.melspectrogram(y=samples, sr=rate, n_fft=512, win_length=400, hop_length=160, n_mels=40)
energy = librosa.feature.rms(y=samples, frame_length=400, hop_length=160)
settings = {"fmin": 75, "fmax": 600, "sr": rate, "frame_length": 640, "hop_length": 160}
pitch = librosa.pyin(samples, **settings)[0] if tracker == "pyin" else librosa.yin(samples, **settings)
features = np.vstack([librosa.power_to_db(mel), np.log(energy + 1e-8), pitch]).T

edges = np.append(starts * 100, len(features)).astype(int)
means = [np.nanmean(features[edges[row] : edges[row + 1]], axis=0) for row in range(len(words))]
np.savez(out, words=words, acoustic=means)
