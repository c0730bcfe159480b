datasets:
  walks:
    kind: video
    sources: [videos]
    labels: folders
    splits: {train: 0.6, val: 0.4}
    short_edge: 36
    jpeg_quality: 60
    episode_frames: 16
  spoken:
    kind: sequences
    modalities:
      words: {from: walks, extract: words, transcribe: false}
      vectors: {from: walks, extract: word_vectors, vectors: vectors.txt}
      acoustic: {from: walks, extract: acoustic, mel_bands: 4}
    pivot: words
  photos:
    kind: images
    sources: [photos]
    splits: {train: 0.6, val: 0.4}
    sizes: [8, [12, 16]]
    formats: [zarr, tfrecord]
    max_failed: 1
  outside:
    kind: images
    sources: [../outside/]
    splits: {train: 0.5, val: 0.5}
    sizes: [8]
  talks:
    kind: sequences
    modalities: {words: talks/words.csv, voice: talks/voice.csv}
    pivot: words
    labels: talks/moods.csv
    splits: {train: 0.6, val: 0.2, test: 0.2}
    formats: [lance, csd]
