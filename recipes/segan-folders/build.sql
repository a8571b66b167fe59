-- The dataset of `segan` from a folder of clean files, joined by name to `--table noisy=FOLDER`.
SELECT clean.id,
       -- Without a split, a tenth of the pairs is held out.
       CASE WHEN clean.split IS NOT NULL THEN clean.split
            WHEN holdout(split_key(clean.path, clean.audio), 0.1) THEN 'valid'
            ELSE 'train' END AS split,
       quantize(resample(mono(decode_audio(clean.audio)), 16000), 'flac') AS clean,
       quantize(resample(mono(decode_audio(noisy.audio)), 16000), 'flac') AS noisy
FROM manifest AS clean LEFT JOIN noisy ON noisy.id = clean.id
WHERE require(noisy.id IS NOT NULL, 'the noisy folder has no ' || clean.id || '; add it, or remove the clean file')
