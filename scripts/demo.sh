#!/usr/bin/env bash
# Makes a small spoken corpus in demo/, then builds it, queries it, reports on it and trains on it.
# Needs wavefeed and espeak-ng on the path.
set -euo pipefail
cd "$(dirname "$0")/.."

words=(yes no up down left right stop go)
accents=(en-us en-gb en-gb-scotland en-029)
train_voices=(m1 m2 m3 m4 m5 m6 f1 f2 f3 f4 klatt klatt2)
valid_voices=(m7 f5 klatt3)

heading() {
    printf '\n# %s\n' "$1"
}

# Prints a command as one would type it, then runs it.
show() {
    local argument line='$'
    for argument; do
        [[ $argument == *' '* ]] && line+=" \"$argument\"" || line+=" $argument"
    done
    echo "$line"
    "$@"
}

# speak SPLIT VOICE...: records every word in each voice, and prints the manifest's lines.
speak() {
    local split=$1 voice accent word speed path
    for voice in "${@:2}"; do
        for accent in "${accents[@]}"; do
            for word in "${words[@]}"; do
                for speed in 140 190; do
                    path=audio/$word-$voice-$accent-$speed.wav
                    espeak-ng -z -v "$accent+$voice" -s "$speed" -w "demo/$path" "$word"
                    printf '{"audio_filepath": "%s", "label": "%s", "speaker": "%s", "split": "%s"}\n' \
                        "$path" "$word" "$voice" "$split"
                done
            done
        done
    done
}

heading "Recording ${#words[@]} words with espeak-ng; the voices kept for validation are never trained on"
rm -rf demo/audio demo/words.lance demo/run
mkdir -p demo/audio
{
    speak train "${train_voices[@]}"
    speak valid "${valid_voices[@]}"
} > demo/manifest.jsonl
show head -n 2 demo/manifest.jsonl

heading "Look at the corpus"
show wavefeed stats demo/manifest.jsonl --by label

heading "Build a dataset with a built-in recipe"
show wavefeed build demo/manifest.jsonl demo/words.lance --recipe marblenet

heading "Build again: nothing has changed, so nothing is computed"
show wavefeed build demo/words.lance

heading "Query it"
show wavefeed sql demo/words.lance \
    "SELECT split, count(DISTINCT label) AS words, count(*) AS clips FROM clips GROUP BY split ORDER BY split"

heading "See and hear it, before and after the recipe's augmentation: open demo/report.html"
show wavefeed report demo/words.lance --recipe marblenet -o demo/report.html

heading "Train MarbleNet on it"
show wavefeed train demo/words.lance --recipe marblenet -o demo/run --epochs 8 --batch-size 32
