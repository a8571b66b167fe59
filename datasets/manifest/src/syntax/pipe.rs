//! Parses the shell pipelines that Kaldi and Lhotse read audio through. They are never executed.

use std::iter::Peekable;
use std::slice;

use wavefeed_tensor::AudioRef;

use crate::error::{Problem, quoted};

type Words<'a> = Peekable<slice::Iter<'a, String>>;

/// The input file of a pipeline stage; `-` means the previous stage.
type Stage<'a> = Result<&'a str, Problem>;

/// A reference to the audio that a command would output. The command may only convert a file, pick
/// a channel, downmix or resample.
pub(crate) fn parse_command(command: &str) -> Result<AudioRef<'static>, Problem> {
    interpret(command).map_err(|reason| {
        format!(
            "the command {} is not supported ({reason}), and a manifest never runs one; \
             run it yourself and list the file that it writes",
            quoted(command)
        )
    })
}

fn interpret(command: &str) -> Result<AudioRef<'static>, Problem> {
    let mut audio = AudioRef::default();
    for (index, stage) in stages(&command.replace("2>/dev/null", "").replace("2> /dev/null", ""))?
        .into_iter()
        .enumerate()
    {
        let words = shlex::split(stage).ok_or("a quote is not closed")?;
        let mut words = words.iter().peekable();
        let program = words.next().ok_or("a stage is empty")?;
        let input = match program.rsplit('/').next().unwrap_or(program) {
            "cat" => only_file(words)?,
            "flac" => flac(words)?,
            "sph2pipe" => sph2pipe(words, &mut audio)?,
            "sox" => sox(words, &mut audio)?,
            "ffmpeg" => ffmpeg(words, &mut audio)?,
            _ => return Err("only cat, flac, sph2pipe, sox and ffmpeg are understood".into()),
        };
        match (index, input) {
            (0, "-") => return Err("it reads no file".into()),
            (0, file) => audio.path = file.to_owned().into(),
            (_, "-") => {}
            _ => return Err("it reads several files".into()),
        }
    }
    Ok(audio)
}

/// Splits at unquoted `|`, and refuses all other shell syntax.
fn stages(command: &str) -> Result<Vec<&str>, Problem> {
    let command = command.trim_end().trim_end_matches('|');
    let (mut stages, mut start, mut quote, mut escaped) = (Vec::new(), 0, None, false);
    for (at, character) in command.char_indices() {
        match (quote, character) {
            _ if escaped => escaped = false,
            (None | Some('"'), '\\') => escaped = true,
            (None, '"' | '\'') => quote = Some(character),
            (Some(open), _) if open == character => quote = None,
            (None, '|') => {
                stages.push(&command[start..at]);
                start = at + 1;
            }
            (None, ';' | '&' | '<' | '>' | '(' | ')' | '*' | '?' | '\n')
            | (None | Some('"'), '$' | '`') => {
                return Err(format!("{character:?} needs a shell"));
            }
            _ => {}
        }
    }
    stages.push(&command[start..]);
    Ok(stages)
}

fn unknown(word: &str) -> Problem {
    format!("{} is not understood", quoted(word))
}

fn is_option(word: &str) -> bool {
    word.starts_with('-') && word != "-"
}

fn value<'a>(words: &mut Words<'a>) -> Stage<'a> {
    Ok(words.next().ok_or("an option lacks its value")?)
}

fn only_file<'a>(mut words: impl Iterator<Item = &'a String>) -> Stage<'a> {
    match (words.next(), words.next()) {
        (None, _) => Ok("-"),
        (Some(file), None) if !is_option(file) => Ok(file),
        (Some(word), other) => Err(unknown(other.filter(|_| !is_option(word)).unwrap_or(word))),
    }
}

/// Selects a channel, numbered from `first`. If the audio is already mono, only that first channel
/// may be selected, which changes nothing.
pub(crate) fn pick_channel(
    audio: &mut AudioRef<'_>,
    number: &str,
    first: u32,
) -> Result<(), Problem> {
    let channel = number.parse::<u32>().ok().and_then(|number| number.checked_sub(first));
    match (channel, audio.channel.is_some() || audio.mono) {
        (Some(0), true) => {}
        (Some(_), false) => audio.channel = channel,
        _ => return Err(format!("it takes the channel {}", quoted(number))),
    }
    Ok(())
}

fn set_channels(audio: &mut AudioRef<'_>, count: &str) -> Result<(), Problem> {
    audio.mono = audio.channel.is_none();
    if count == "1" { Ok(()) } else { Err(format!("it makes {} channels", quoted(count))) }
}

fn set_rate(audio: &mut AudioRef<'_>, text: &str) -> Result<(), Problem> {
    let (number, unit) = text.strip_suffix('k').map_or((text, 1.0), |number| (number, 1000.0));
    let rate = number
        .parse::<f64>()
        .ok()
        .map(|rate| (rate * unit).round())
        .filter(|rate| (1.0..1e7).contains(rate));
    let rate = rate.ok_or_else(|| unknown(text))? as u32;
    // Resampling down and up again imitates telephone speech, and one rate cannot express that.
    if audio.rate.replace(rate).is_some_and(|earlier| earlier != rate) {
        Err("it resamples twice".into())
    } else {
        Ok(())
    }
}

fn flac(words: Words<'_>) -> Stage<'_> {
    let is_harmless = |word: &&String| match word.strip_prefix("--") {
        Some(name) => ["decode", "stdout", "silent", "totally-silent", "force"].contains(&name),
        None => is_option(word) && word[1..].chars().all(|letter| "cdsf".contains(letter)),
    };
    only_file(words.filter(|word| !is_harmless(word)))
}

fn sph2pipe<'a>(mut words: Words<'a>, audio: &mut AudioRef<'_>) -> Stage<'a> {
    while let Some(option) = words.next_if(|word| is_option(word)) {
        match option.as_str() {
            "-p" => {}
            "-f" if matches!(value(&mut words)?, "wav" | "rif") => {}
            "-c" => pick_channel(audio, value(&mut words)?, 1)?,
            _ => return Err(unknown(option)),
        }
    }
    only_file(words)
}

fn sox<'a>(mut words: Words<'a>, audio: &mut AudioRef<'_>) -> Stage<'a> {
    // Options describe the file that follows them: the input, then the output.
    let (mut files, mut rate, mut channels) = (Vec::new(), None, None);
    while files.len() < 2 {
        let word = value(&mut words)?;
        let (option, attached) = match word.split_once('=').filter(|_| word.starts_with("--")) {
            Some(long) => long,
            None if word.starts_with("--") => (word, ""),
            None => word.split_at_checked(2).unwrap_or((word, "")),
        };
        let mut value = || if attached.is_empty() { value(&mut words) } else { Ok(attached) };
        let is_output = files.len() == 1;
        match option {
            _ if !is_option(word) => files.push(word),
            "-V" => {}
            "-q" | "-D" | "-R" | "--no-dither" | "--ignore-length" if attached.is_empty() => {}
            "-t" | "--type"
                if matches!(value()?, "wav" | "flac" | "sph" | "nist" | "mp3" | "ogg" | "aiff") => {
            }
            "-r" | "--rate" if is_output => rate = Some(value()?),
            "-c" | "--channels" if is_output => channels = Some(value()?),
            "-b" | "--bits" if is_output && matches!(value()?, "16" | "24" | "32") => {}
            "-e" | "--encoding"
                if is_output
                    && matches!(
                        value()?,
                        "signed" | "signed-integer" | "float" | "floating-point"
                    ) => {}
            _ => return Err(unknown(word)),
        }
    }
    if files[1] != "-" {
        return Err("it does not write one file to its output".into());
    }
    while let Some(effect) = words.next() {
        match effect.as_str() {
            "remix" if words.next_if(|word| *word == "-").is_some() => set_channels(audio, "1")?,
            "remix" => pick_channel(audio, value(&mut words)?, 1)?,
            "channels" => set_channels(audio, value(&mut words)?)?,
            "rate" => {
                while words.next_if(|word| matches!(word.as_str(), "-h" | "-v" | "-m")).is_some() {}
                words
                    .next_if(|word| word.starts_with(char::is_numeric))
                    .into_iter()
                    .try_for_each(|rate| set_rate(audio, rate))?;
            }
            _ => return Err(unknown(effect)),
        }
    }
    channels.into_iter().try_for_each(|count| set_channels(audio, count))?;
    rate.into_iter().try_for_each(|rate| set_rate(audio, rate))?;
    Ok(files[0])
}

fn ffmpeg<'a>(mut words: Words<'a>, audio: &mut AudioRef<'_>) -> Stage<'a> {
    let is_pipe = |word: &str| matches!(word, "-" | "pipe:" | "pipe:0" | "pipe:1" | "/dev/stdout");
    let (mut input, mut channels) = (None, None);
    while let Some(word) = words.next() {
        let is_output = input.is_some();
        match word.as_str() {
            "-nostdin" | "-hide_banner" | "-nostats" | "-y" | "-vn" | "-bitexact" => {}
            "-v" | "-loglevel" | "-threads" | "-ab" | "-b:a" | "-map_metadata" => {
                value(&mut words)?;
            }
            "-i" if !is_output => input = Some(value(&mut words)?),
            "-f" if matches!(value(&mut words)?, "wav" | "flac") => {}
            "-acodec" | "-c:a"
                if matches!(
                    value(&mut words)?,
                    "pcm_s16le" | "pcm_s24le" | "pcm_s32le" | "pcm_f32le"
                ) => {}
            "-ar" if is_output => set_rate(audio, value(&mut words)?)?,
            "-ac" if is_output => channels = Some(value(&mut words)?),
            "-map_channel" => {
                pick_channel(audio, value(&mut words)?.trim_start_matches("0.0."), 0)?
            }
            "-af" | "-filter:a" => {
                let filter = value(&mut words)?;
                let channel = filter
                    .strip_prefix("pan=mono|c0=c")
                    .or_else(|| filter.strip_prefix("pan=1c|c0=c"));
                pick_channel(audio, channel.ok_or_else(|| unknown(filter))?, 0)?;
            }
            "-map" if audio.stream.is_none() => {
                let map = value(&mut words)?;
                let stream = map.strip_prefix("0:a:").and_then(|stream| stream.parse().ok());
                audio.stream = Some(stream.ok_or_else(|| unknown(map))?);
            }
            output if is_pipe(output) && words.peek().is_none() => {}
            _ => return Err(unknown(word)),
        }
    }
    channels.into_iter().try_for_each(|count| set_channels(audio, count))?;
    Ok(input.filter(|input| !is_pipe(input)).unwrap_or("-"))
}
