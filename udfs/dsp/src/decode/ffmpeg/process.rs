//! Runs ffmpeg within limits on its time and its output.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use crate::decode::error::{DecodeError, Result};

/// ffmpeg gets this long, and a second more for every [`BYTES_PER_SECOND`] of input and of output.
const BASE_SECONDS: u64 = 30;
const BYTES_PER_SECOND: u64 = 1 << 20;

/// The output may be this large, plus [`MAX_EXPANSION`] times the input. The limit keeps a wrong
/// timestamp from filling the disk with silence.
const BASE_OUTPUT_BYTES: u64 = 1 << 30;
const MAX_EXPANSION: u64 = 2000;

/// Runs `program` with `input` as its standard input, and returns its standard output. The files
/// have no names, so nothing is left behind if this process is killed.
pub(super) fn run(
    program: &Path,
    arguments: &[String],
    input: File,
    input_bytes: u64,
) -> Result<File> {
    let temporary = || {
        let file = tempfile::tempfile().map_err(DecodeError::Temporary)?;
        Ok::<_, DecodeError>((file.try_clone().map_err(DecodeError::Temporary)?, file))
    };
    let ((stdout, output), (stderr, messages)) = (temporary()?, temporary()?);
    let mut child = Command::new(program)
        .args(arguments)
        // This variable makes ffmpeg write a log file for every run.
        .env_remove("FFREPORT")
        .stdin(input)
        .stdout(stdout)
        .stderr(stderr)
        .spawn()
        .map_err(DecodeError::FfmpegCannotRun)?;
    let status = wait(&mut child, &output, input_bytes).inspect_err(|_| {
        // Both calls fail only if the child has already ended.
        let _ = child.kill();
        let _ = child.wait();
    })?;
    let messages = first_text(messages);
    // Some versions of ffmpeg exit with 0 after a failed write.
    if messages.contains("No space left on device") || messages.contains("Disk quota exceeded") {
        return Err(DecodeError::Temporary(io::ErrorKind::StorageFull.into()));
    }
    if status.success() { Ok(output) } else { Err(failure(status, &messages)) }
}

/// The text at the start of a file.
pub(super) fn first_text(file: File) -> String {
    let mut bytes = vec![0; 64 << 10];
    let len = file.read_at(&mut bytes, 0).unwrap_or(0);
    String::from_utf8_lossy(&bytes[..len]).into_owned()
}

fn wait(child: &mut Child, output: &File, input_bytes: u64) -> Result<ExitStatus> {
    let started = Instant::now();
    let max_bytes = BASE_OUTPUT_BYTES.saturating_add(input_bytes.saturating_mul(MAX_EXPANSION));
    loop {
        if let Some(status) = child.try_wait().map_err(DecodeError::FfmpegCannotRun)? {
            return Ok(status);
        }
        let written = output.metadata().map_err(DecodeError::Temporary)?.len();
        let seconds = BASE_SECONDS + (input_bytes + written) / BYTES_PER_SECOND;
        if written > max_bytes {
            let limit = max_bytes >> 20;
            return Err(DecodeError::Ffmpeg(format!("its output passed the limit of {limit} MiB")));
        }
        if started.elapsed() > Duration::from_secs(seconds) {
            return Err(DecodeError::Ffmpeg(format!("it passed the time limit of {seconds} s")));
        }
        let pause = started.elapsed() / 32;
        thread::sleep(pause.clamp(Duration::from_millis(1), Duration::from_millis(50)));
    }
}

fn failure(status: ExitStatus, messages: &str) -> DecodeError {
    /// The shell's code for a program whose libraries or interpreter are missing.
    const CANNOT_START: i32 = 127;
    if messages.contains("does not contain any stream") {
        return DecodeError::NotAudio("a container with no audio stream");
    }
    if messages.contains("matches no streams") {
        return DecodeError::Ffmpeg("the file has no audio stream with that number".into());
    }
    // A line may start with a memory address, which would differ from run to run.
    let mut lines = messages.lines().map(|line| line.rsplit("] ").next().unwrap_or(line).trim());
    let cause = match lines.find(|line| !line.is_empty()) {
        Some(line) => format!("{:.200}", line.trim_start_matches("file:/dev/stdin: ")),
        None if status.code() == Some(1) => "a packet is damaged".into(),
        None => status.to_string(),
    };
    match status.code() {
        Some(CANNOT_START) => DecodeError::FfmpegCannotRun(io::Error::other(cause)),
        _ => DecodeError::Ffmpeg(cause),
    }
}
