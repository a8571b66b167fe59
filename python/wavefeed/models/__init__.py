"""Ready functions that run pretrained models. They need `pip install 'wavefeed[models]'`.

from wavefeed.models import Transcribe

sql = "SELECT id, transcribe(resample(decode_audio(audio), 16000)) AS text FROM manifest"
wavefeed.build("audio/", "speech.lance", sql=sql, functions=[Transcribe(device="cuda")])

Each is fingerprinted by the content of its model's files, and not by their location or the device.
"""

from wavefeed.models._codec import CodecTokens
from wavefeed.models._dnsmos import Dnsmos, Scores
from wavefeed.models._transcribe import Transcribe
from wavefeed.models._vad import Span, Vad

__all__ = ["CodecTokens", "Dnsmos", "Scores", "Span", "Transcribe", "Vad"]
