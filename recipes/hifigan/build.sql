-- HiFi-GAN's log-mel bands and the waveform at 22,050 Hz, for vocoders and speech synthesis.
SELECT * EXCEPT (audio, wave),
       quantize(log_mel(wave, preset => 'hifigan'), 'f16') AS mel,
       quantize(wave, 'flac') AS wave
FROM (SELECT *, resample(mono(decode_audio(audio)), 22050) AS wave FROM manifest)
