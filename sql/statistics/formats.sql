-- Clips by sample rate and number of channels.
SELECT rate, channels, count(*) AS clips, sum(seconds) / 3600 AS hours
FROM facts
WHERE rate IS NOT NULL
GROUP BY rate, channels
ORDER BY clips DESC, rate, channels
