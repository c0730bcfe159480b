# The ten Walking Tours videos as LeVJEPA's frame table, at data/walking_tours/train.lance beside this file:
#
#   datafactory build -c examples/walking_tours.yaml
#
# Terms: the videos belong to their makers, and YouTube's terms restrict downloading. Check that your use is allowed.
# Disk: about 25 GB of downloads and a 33 GB table (6,067 episodes) when the recipe's authors built it.
root: data
datasets:
  walking_tours:
    kind: video
    sources:
      - https://www.youtube.com/watch?v=E07rTPgIvn0  # Amsterdam
      - https://www.youtube.com/watch?v=hUGcHvN4mME  # Bangkok
      - https://www.youtube.com/watch?v=jyxIRzlkO_g  # Chiang Mai
      - https://www.youtube.com/watch?v=mA9lYWyXMYU  # Istanbul
      - https://www.youtube.com/watch?v=yLTycPjm0nk  # Kuala Lumpur
      - https://www.youtube.com/watch?v=aUJl46bEWYo  # Singapore
      - https://www.youtube.com/watch?v=Jr9x-RB4E1U  # Stockholm
      - https://www.youtube.com/watch?v=fGX0Te6pFvk  # Venice
      - https://www.youtube.com/watch?v=Q0ML5oAjX_w  # Wildlife
      - https://www.youtube.com/watch?v=_NmYvuEILw4  # Zurich
    fps: 15
    short_edge: 384
    jpeg_quality: 90
    episode_frames: 128
    # cookies: cookies.txt  # if YouTube asks you to sign in
    # decoder: decord       # the recipe's exact bytes, more slowly
