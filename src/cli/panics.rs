//! A panic is a defect of ours, or a library's answer to a damaged file that its caller reports in
//! better words. Its own text names source code, which is of no use to a user.

/// What to say of a panic that nothing has explained.
pub const DEFECT: &str = "wavefeed has met a fault of its own; datasets are whole, and finished work is kept. \
    Please report it, with what the same call prints when WAVEFEED_DEBUG=1 is set";

/// Keeps the text of panics off stderr, unless `WAVEFEED_DEBUG` is set.
pub fn silence_panics() {
    if std::env::var_os("WAVEFEED_DEBUG").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
}
