-- Kaldi's log-mel for speech recognition: each training clip at three speeds, some with noise and reverb.
-- It needs --table noise=FOLDER and --table rooms=FOLDER. Clips of other splits are not augmented.
WITH copies AS (
    SELECT *, split IS NULL OR split ILIKE 'train%' AS augmented
    FROM manifest CROSS JOIN (VALUES (0.9), (1.0), (1.1)) AS speeds (speed_factor)
), named AS (
    -- Random draws are seeded by the id, so each copy gets its own noise and room.
    SELECT * REPLACE (CASE WHEN speed_factor = 1 THEN id ELSE id || '#speed' || speed_factor END AS id)
    FROM copies WHERE augmented OR speed_factor = 1
), spoken AS (
    SELECT * EXCEPT (audio), speed(resample(mono(decode_audio(audio)), 16000), speed_factor) AS dry
    FROM named
), heard AS (
    SELECT * EXCEPT (dry),
           CASE WHEN augmented AND chance(0.3) THEN reverb(dry, pick('rooms')) ELSE dry END AS wet
    FROM spoken
)
SELECT * EXCEPT (wet, augmented),
       quantize(log_mel(
           CASE WHEN augmented AND chance(0.5) THEN add_noise(wet, pick('noise'), uniform(10, 20)) ELSE wet END,
           preset => 'kaldi'), 'f16') AS mel
FROM heard
