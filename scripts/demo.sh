#!/usr/bin/env bash
# Makes a small spoken corpus in demo/, then builds it, queries it and reports on it. It ends by
# training a voice-activity detector, and cutting other recordings with that.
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
rm -rf demo/{audio,clean,talks,run,utterances} demo/{words,vad,utterances}.lance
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

heading "Build a dataset of speech and of background noise from the same corpus"
show wavefeed build demo/manifest.jsonl demo/vad.lance --sql "
  SELECT id || '/' || kind AS id, kind AS label, split,
         white_noise(gain(crop(resample(decode_audio(audio), 16000), 10080, at => 'start'), db), uniform(-120, -30)) AS wave
  FROM manifest, (VALUES ('speech', 0), ('background', -120)) AS kinds(kind, db)
  WHERE holdout(id, 0.5)"

heading "Train MarbleNet on it, as a voice-activity detector"
show wavefeed train demo/vad.lance --recipe marblenet -o demo/run --epochs 3 --batch-size 32

heading "Record three sentences in each of the voices that it has not heard, with pauses and hiss"
mkdir demo/clean
pause='<break time="2s"/>'
for voice in "${valid_voices[@]}"; do
    espeak-ng -m -v "en-us+$voice" -w "demo/clean/$voice.wav" \
        "Good morning $pause the train to the coast leaves at seven $pause please mind the gap"
done
wavefeed sql demo/clean "SELECT id, white_noise(decode_audio(audio), -35) FROM manifest" --save-audio demo/talks > /dev/null

heading "The run is now a SQL function: cut the recordings with it"
show wavefeed build demo/talks demo/utterances.lance --model vad=demo/run --sql "
  SELECT id || '@' || round(part.start, 2) AS id, decode_audio(part.audio) AS wave
  FROM (SELECT id, unnest(split_on_spans(audio, vad(decode_audio(audio)).spans.speech)) AS part FROM manifest)"
show wavefeed sql demo/utterances.lance --save-audio demo/utterances \
    "SELECT id, round(seconds(wave), 2) AS seconds, wave FROM clips ORDER BY id"
