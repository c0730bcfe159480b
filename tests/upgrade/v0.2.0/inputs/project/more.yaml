datasets:
  spans:
    kind: video
    sources: [spans.csv]
    splits: {train: 0.6, val: 0.2, test: 0.2}
    fps: 5
    short_edge: 24
    episode_frames: 4
    min_episode_frames: 2
  curated:
    kind: video
    sources: [videos/park, odd, videos/street/d.mp4]
    exclude: [b.mp4]
    short_edge: 36
    episode_frames: 8
    duplicates: drop
    filter: {drop: [dark]}
    max_failed: 2
  shuffled:
    kind: images
    sources: [photos]
    exclude: [cut.jpg]
    splits: {train: 0.5, val: 0.25, test: 0.25}
    seed: 7
    sizes: [16]
    fit: pad
    padding: [0, 64, 128]
    shuffle: true
    duplicates: drop
    filter: {drop: [dark]}
    formats: [zarr, tfrecord]
  listed:
    kind: images
    sources: [photos.csv]
    splits: {train: 0.6, val: 0.4}
    sizes: [8]
    fit: stretch
    duplicates: ignore
  ready:
    kind: images
    sources: [ready]
    sizes: [original]
  boxes:
    kind: images
    sources: [photos/bird]
    boxes: boxes
    splits: {train: 0.7, val: 0.3}
    sizes: [8]
    formats: [zarr, tfrecord]
  folds:
    kind: sequences
    modalities: {words: talks/words.csv, voice: talks/voice.csv}
    pivot: words
    collapse: [weighted_mean, max]
    non_finite: zero
    folds: talks/folds.json
    exclude: [v3]
  unaligned:
    kind: sequences
    modalities: {words: talks/words.csv, voice: talks/voice.csv}
    pivot: words
    collapse: []
    labels: talks/moods.csv
