-- Clips with more than 25 characters of text a second, the worst first.
-- Texts under ten characters are ignored, since one short word can be that fast.
SELECT id, seconds, character_length(text) / greatest(seconds, 0.001) AS characters_per_second, text
FROM facts
WHERE character_length(text) > 25 * seconds AND character_length(text) >= 10
ORDER BY characters_per_second DESC, id
