-- Mono waveforms at 16 kHz in 16-bit FLAC, for models that take samples and feeds that augment them.
SELECT * EXCEPT (audio), quantize(resample(mono(decode_audio(audio)), 16000), 'flac') AS wave
FROM manifest
