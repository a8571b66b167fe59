-- Clips with more than one sample in a thousand at full scale, the worst first.
SELECT id, seconds, clipped_fraction
FROM levels
WHERE clipped_fraction > 0.001
ORDER BY clipped_fraction DESC, id
