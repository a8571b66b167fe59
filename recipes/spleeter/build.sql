-- Spleeter's magnitude spectrograms, at one byte per value: one for the mix, and one for each other `_path` column.
SELECT id,
       -- Without a split, a tenth of the songs is held out.
       CASE WHEN split IS NOT NULL THEN split
            WHEN holdout(split_key(path, audio), 0.1) THEN 'valid'
            ELSE 'train' END AS split,
       quantize(spectrogram(resample(decode_audio(COLUMNS('(.+)_path', '\1')), 44100),
                            n_fft => 4096, hop => 1024, center => false, power => 1, bins => 1024),
                'u8') AS "\1_spectrogram"
FROM manifest
