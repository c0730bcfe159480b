"""Join a picture stream and a sound stream that were downloaded apart, with no system ffmpeg."""

import heapq
from collections.abc import Callable, Iterator

import av

from datafactory.errors import BadInput


def join(picture_path: str, sound_path: str, target: str, checkpoint: Callable[[], None]) -> str:
    """Copy both streams' packets into `target`, and return the suffix that suits it."""
    try:
        with av.open(picture_path) as picture, av.open(sound_path) as sound:
            if not picture.streams.video or not sound.streams.audio:
                raise BadInput("a stream does not hold the picture or the sound that the site promised")
            streams: list[av.VideoStream | av.AudioStream] = [
                picture.streams.video[0],
                sound.streams.audio[0],
            ]
            # Matroska rounds times to milliseconds, so it is only for what MP4 cannot hold.
            codecs = {stream.codec_context.codec.canonical_name for stream in streams}
            fits_mp4 = not {"vp8", "vorbis", "theora"} & codecs
            with av.open(target, "w", format="mp4" if fits_mp4 else "matroska") as output:
                copies = [output.add_stream_from_template(stream, opaque=True) for stream in streams]
                timed = map(_timed_packets, (picture, sound), streams, copies)
                for _, packet, copy in heapq.merge(*timed, key=lambda item: item[0]):
                    checkpoint()
                    packet.stream = copy
                    output.mux(packet)
    except av.FFmpegError as error:
        raise BadInput(f"cannot join the picture and the sound: {error.strerror}") from None
    return ".mp4" if fits_mp4 else ".mkv"


def _timed_packets(
    container: av.container.InputContainer, stream: av.stream.Stream, copy: av.stream.Stream
) -> Iterator[tuple[float, av.Packet, av.stream.Stream]]:
    for packet in container.demux(stream):
        if packet.size:
            yield float((packet.dts or packet.pts or 0) * (packet.time_base or 0)), packet, copy
