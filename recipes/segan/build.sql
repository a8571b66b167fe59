-- SEGAN's pairs from rows with `clean_path` and `noisy_path`: each waveform once, at 16 kHz.
SELECT id,
       -- Without a split, a tenth of the pairs is held out.
       CASE WHEN split IS NOT NULL THEN split
            WHEN holdout(split_key(clean_path, clean), 0.1) THEN 'valid'
            ELSE 'train' END AS split,
       quantize(resample(mono(decode_audio(clean)), 16000), 'flac') AS clean,
       quantize(resample(mono(decode_audio(noisy)), 16000), 'flac') AS noisy
FROM manifest
