-- Whisper's 80 log-mel bands. For large-v3 and turbo, add n_mels => 128.
-- Whisper pads each clip to 30 s with zeros. Only the first 360 zeros share a frame with the clip,
-- so the feeds add the rest of the padding, and it takes no space.
SELECT * EXCEPT (audio, wave),
       quantize(log_mel(pad(wave, least(frames(wave) + 360, 480000)), preset => 'whisper'), 'f16') AS mel
FROM (SELECT *, resample(mono(decode_audio(audio)), 16000) AS wave FROM manifest)
