-- Turns long recordings into clean, transcribed utterances with codec tokens. curate.py runs it.
WITH utterances AS (
    SELECT id AS recording, split,
           unnest(split_on_spans(audio, vad(resample(mono(decode_audio(audio)), 16000)),
                                 min_seconds => 1, max_seconds => 20)) AS part
    FROM manifest
), measured AS (
    SELECT *, dnsmos(wave).overall AS quality, transcribe(wave) AS text
    FROM (SELECT *, resample(mono(decode_audio(part.audio)), 16000) AS wave FROM utterances)
)
-- The id comes from the start time, so it stays when the cuts before it change.
SELECT recording || '@' || round(part.start, 3) AS id, recording, split,
       part.start AS start, part.duration AS duration, part.audio AS audio, quality, text,
       codec_tokens(resample(mono(decode_audio(part.audio)), 24000)) AS tokens
FROM measured
WHERE quality > 3
  -- Whisper answers noise with nothing, or with more text than anyone could say.
  AND length(text) / part.duration BETWEEN 4 AND 25
