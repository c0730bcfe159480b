root: published
datasets:
  walks: {kind: video, sources: [inputs/walk.mp4], short_edge: 36, episode_frames: 4}
  colours: {kind: images, sources: [inputs/colours], sizes: [8], splits: {train: 1}, formats: [zarr, tfrecord]}
  talks:
    kind: sequences
    modalities: {words: inputs/words.csv, pitch: inputs/pitch.csv}
    pivot: words
    labels: inputs/labels.csv
    formats: [lance, csd]
