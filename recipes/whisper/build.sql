-- Whisper's 80 log-mel bands. The padding to 30 s is added by the feeds, and takes no space.
-- For large-v3 and turbo, add n_mels => 128.
SELECT * EXCEPT (audio),
       quantize(log_mel(resample(mono(decode_audio(audio)), 16000), preset => 'whisper'), 'f16') AS mel
FROM manifest
