#!/usr/bin/env bash
# Fills corpus/ with a small file for each parser and codec. Needs ffmpeg and sox.
set -euo pipefail
cd "$(dirname "$0")"
mkdir -p corpus/containers corpus/flac

count=0
# seed TARGET OPTIONS: encodes two noisy tones with these ffmpeg options.
seed() {
    ffmpeg -nostdin -v error -y -f lavfi \
        -i 'aevalsrc=sin(t*2000)/2+random(0)/50|sin(t*2010)/2:s=8000:d=0.08' \
        -fflags +bitexact $2 "corpus/$1/seed-$((++count))"
}

while read -r options; do seed containers "$options"; done <<END
-t 0.02 -c:a pcm_s24le -f wav
-t 0.02 -c:a pcm_f32le -rf64 always -f wav
-c:a adpcm_ms -block_size 128 -f wav
-c:a adpcm_ima_wav -block_size 128 -f wav
-c:a libmp3lame -f wav
-t 0.02 -f w64
-t 0.02 -f aiff
-c:a adpcm_ima_qt -f aiff
-t 0.02 -f caf
-c:a adpcm_ima_qt -f caf
-c:a alac -f caf
-t 0.02 -c:a pcm_mulaw -f au
-frame_size 192 -metadata_header_padding 0 -f flac
-f mp3
-ar 44100 -b:a 32k -write_xing 0 -write_id3v1 1 -metadata title=a -f mp3
-ar 16000 -b:a 32k -f mp2
-c:a aac -f adts
-c:a aac -f ipod
-c:a aac -movflags frag_keyframe+empty_moov -f mp4
-c:a alac -movflags faststart -f ipod
-c:a libopus -b:a 12k -f mp4
-t 0.02 -c:a pcm_s16le -f mov
-t 0.002 -ar 96000 -c:a pcm_s16le -f mov
-ar 16000 -c:a libmp3lame -f mp4
-c:a flac -frame_size 192 -strict experimental -f mp4
-map 0 -map 0 -ac 1 -c:a aac -f mp4
-c:a libopus -b:a 12k -f webm
-c:a libopus -b:a 12k -live 1 -f webm
-c:a libvorbis -f webm
-c:a libmp3lame -f matroska
-map 0 -map 0 -ac 1 -c:a aac -f matroska
-c:a flac -frame_size 192 -f matroska
-t 0.02 -c:a pcm_s16le -f matroska
-c:a libopus -b:a 12k -page_duration 20000 -f ogg
-map 0 -map 0 -ac 1 -c:a libopus -b:a 12k -f ogg
-c:a libvorbis -page_duration 20000 -f ogg
-c:a flac -frame_size 192 -f ogg
END
sox -n -r 8000 -b 16 corpus/containers/sphere.sph synth 0.02 sine
sox -n -r 8000 -b 16 -B corpus/containers/rifx.wav synth 0.02 sine

# The last file is long enough for its frames to be found by bisection.
while read -r options; do
    seed flac "-frame_size 64 $options -metadata_header_padding 0 -f flac"
done <<END
-t 0.03 -ac 1 -sample_fmt s16 -lpc_type none
-t 0.03 -ac 1 -sample_fmt s16 -lpc_type fixed
-t 0.03 -sample_fmt s16 -ch_mode left_side
-t 0.03 -sample_fmt s16 -ch_mode right_side -min_partition_order 2 -max_partition_order 2
-t 0.03 -sample_fmt s32 -ch_mode mid_side
-t 0.03 -sample_fmt s32 -min_prediction_order 12 -max_prediction_order 12
-t 0.03 -ac 1 -sample_fmt s16 -min_prediction_order 32 -max_prediction_order 32
-t 0.03 -ac 6 -af aformat=u8 -sample_fmt s16
-ar 96000 -sample_fmt s32 -lpc_type none -frame_size 576
END
