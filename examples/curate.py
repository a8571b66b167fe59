"""Curates a folder of long recordings with one query, curate.sql.

    python examples/curate.py podcasts/ curated.lance --device cuda

Run it again after adding a recording or changing a threshold, and it computes only what is new.
"""

import argparse
import json
from pathlib import Path

import wavefeed
from wavefeed.models import CodecTokens, Dnsmos, Transcribe, Vad

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("recordings")
parser.add_argument("dataset")
parser.add_argument("--recipe", default=Path(__file__).with_suffix(".sql"))
parser.add_argument("--whisper", default="openai/whisper-small")
parser.add_argument("--device", default="cpu", help="for Whisper and the codec")


def main(args: argparse.Namespace) -> None:
    report = wavefeed.build(
        args.recordings,
        args.dataset,
        recipe=args.recipe,
        functions=[
            Vad(),
            Dnsmos(),
            Transcribe(args.whisper, device=args.device),
            CodecTokens(codebooks=8, device=args.device),
        ],
    )
    print(json.dumps(report, indent=2))


if __name__ == "__main__":
    main(parser.parse_args())
