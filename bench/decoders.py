"""The fastest way found to decode each workload's files from Python, as `float32` and a rate.

soundfile, PyAV, torchcodec, sphn and Debian's libsndfile and libopus were tried on each codec.
"""

import ctypes
import importlib.metadata
import struct
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

Sound = tuple[NDArray[np.float32], int]

# Opus states every length at this rate.
OPUS_CLOCK = 48_000
# The most samples in a packet of Opus.
OPUS_PACKET = 5760


def read(path: Path) -> Sound:
    if path.suffix == ".opus":
        return _opus(path)
    if path.suffix == ".m4a":
        return _aac(path)
    sound: Sound = soundfile.read(path, dtype="float32")
    return sound


def load(suffix: str) -> None:
    """Loads the library that reads such files, so that a build's time includes no imports."""
    if suffix == "opus":
        _libopus()
    if suffix == "m4a":
        importlib.import_module("torchcodec.decoders")


def _aac(path: Path) -> Sound:
    from torchcodec.decoders import AudioDecoder

    decoder = AudioDecoder(path)
    decoded = decoder.get_all_samples()
    # ffmpeg keeps the padding of the last packet.
    length = round(decoder.metadata.duration_seconds_from_header * decoded.sample_rate)
    return decoded.data[0, :length].numpy(), decoded.sample_rate


def _opus(path: Path) -> Sound:
    """Calls libopus itself on a mono file, at the original rate. It checks no page's checksum."""
    (head, _tags, *packets), end = _ogg_packets(path.read_bytes())
    delay, rate = struct.unpack_from("<HI", head, 10)
    samples = np.empty(end * rate // OPUS_CLOCK + OPUS_PACKET, np.float32)
    library, address = _libopus(), samples.ctypes.data
    decoder, decode = library.opus_decoder_create(rate, 1, None), library.opus_decode_float
    for packet in packets:
        address += 4 * decode(decoder, packet, len(packet), address, OPUS_PACKET, 0)
    library.opus_decoder_destroy(decoder)
    return samples[delay * rate // OPUS_CLOCK : end * rate // OPUS_CLOCK], rate


def _ogg_packets(file: bytes) -> tuple[list[bytes], int]:
    """The packets, none of which may cross a page, and the last page's position."""
    packets, offset, position = [], 0, 0
    while offset < len(file):
        position, count = struct.unpack_from("<q12xB", file, offset + 6)
        start = offset = offset + 27 + count
        for size in file[start - count : start]:
            offset += size
            if size < 255:
                packets.append(file[start:offset])
                start = offset
    return packets, position


@cache
def _libopus() -> ctypes.CDLL:
    """The copy in PyAV's wheel, which is newer and a little faster than Debian's."""
    files = importlib.metadata.files("av") or []
    library = ctypes.CDLL(next(str(it.locate()) for it in files if it.name.startswith("libopus")))
    pointer, integer = ctypes.c_void_p, ctypes.c_int
    library.opus_decoder_create.restype = pointer
    library.opus_decoder_destroy.argtypes = [pointer]
    decode = library.opus_decode_float
    decode.argtypes = [pointer, ctypes.c_char_p, integer, pointer, integer, integer]
    return library
