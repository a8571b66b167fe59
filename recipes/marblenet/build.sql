-- MarbleNet's input: the first 0.63 s of each labelled clip or segment, at 16 kHz.
SELECT id, label,
       -- Without a split, a tenth of the files is held out.
       CASE WHEN split IS NOT NULL THEN split
            WHEN holdout(split_key(path, audio), 0.1) THEN 'valid'
            ELSE 'train' END AS split,
       quantize(crop(resample(mono(decode_audio(audio)), 16000), 10080, at => 'start'), 'i16') AS wave
FROM (
    -- As in NeMo, `command` or `target` takes precedence over `label`.
    SELECT id, path, split, audio, coalesce(COLUMNS('command'), COLUMNS('target'), COLUMNS('label')) AS label
    FROM manifest
)
