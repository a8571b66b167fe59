//! Hides panic messages, which point at source code and do not help a user. A panic is either a bug
//! here, or a library's reaction to a damaged file, which the caller catches and reports better.

/// The message for a panic that no caller has turned into an error.
pub const DEFECT: &str = "wavefeed has hit a bug of its own; datasets are intact, and finished work is kept. \
    Please report it, with the output of the same call when WAVEFEED_DEBUG=1 is set";

/// Keeps the text of panics off stderr, unless `WAVEFEED_DEBUG` is set.
pub fn silence_panics() {
    if std::env::var_os("WAVEFEED_DEBUG").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
}
