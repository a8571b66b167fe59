-- The format and level of each decoded clip. Other queries read this as the table `levels`.
SELECT id,
       seconds(wave) AS seconds,
       sample_rate(wave) AS rate,
       channels(wave) AS channels,
       rms_db(wave) AS rms_db,
       clipped_fraction(wave) AS clipped_fraction,
       wave
FROM (SELECT id, decode_audio(sound) AS wave FROM facts)
