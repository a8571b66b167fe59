-- NANSY's sources: each clip at 22,050 and 16,000 Hz, and its log-mel.
SELECT id, speaker, split,
       quantize(wave, 'flac') AS audio_22k,
       quantize(resample(wave, 16000), 'flac') AS audio_16k,
       quantize(log_mel(wave, preset => 'hifigan'), 'f16') AS mel_22k
FROM (
    SELECT id, speaker,
           -- Without a split, a tenth of the clips is held out.
           CASE WHEN split IS NOT NULL THEN split
                WHEN holdout(concat(split_key(path, audio), start), 0.1) THEN 'valid'
                ELSE 'train' END AS split,
           pad(resample(mono(decode_audio(audio)), 22050), 34816) AS wave
    FROM (
        -- Without a `speaker`, the first folder of the path names the speaker, as in CSS10.
        SELECT id, path, start, split, audio,
               coalesce(CAST(COLUMNS('speaker') AS VARCHAR), regexp_match(id, '^([^/]+)/')[1]) AS speaker
        FROM manifest
    )
)
