-- Deep Speaker's filterbank: 64 linear mel bands at 16 kHz, each frame standardised.
SELECT id, speaker,
       -- Without a split, a fifth of the clips is held out.
       CASE WHEN split IS NOT NULL THEN split
            WHEN holdout(concat(split_key(path, audio), start), 0.2) THEN 'valid'
            ELSE 'train' END AS split,
       quantize(cmvn(spectrogram(trim_silence(resample(mono(decode_audio(audio)), 16000), percentile => 95),
                                 preset => 'python_speech_features', n_mels => 64), 'bins'),
                'f16') AS fbank
FROM (
    -- Without a `speaker`, LibriSpeech's file names give the speaker.
    SELECT id, path, start, split, audio,
           coalesce(CAST(COLUMNS('speaker') AS VARCHAR), regexp_match(path, '(\d+)-\d+-\d+\.\w+$')[1]) AS speaker
    FROM manifest
)
