-- Kaldi's 80 log-mel bands at 16 kHz, for speech and speaker recognition.
SELECT * EXCEPT (audio),
       quantize(log_mel(resample(mono(decode_audio(audio)), 16000), preset => 'kaldi'), 'f16') AS mel
FROM manifest
