-- Clips that are more than 60 dB below full scale, the quietest first.
SELECT id, seconds, rms_db
FROM levels
WHERE rms_db < -60
ORDER BY rms_db, id
