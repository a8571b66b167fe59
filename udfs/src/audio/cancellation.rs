//! Detects a mix-down that silences its audio, as when stereo channels are out of phase.

use std::cell::Cell;

use wavefeed_dsp::Signal;

/// A mix that is this far (20 dB) below the level of its channels is silenced. Mixing `n` unrelated
/// channels also divides the power by `n`, which is allowed for.
const MAX_POWER_RATIO: f64 = 0.01;

/// About this many frames of each signal are measured, so that the cost does not grow with length.
const MEASURED_FRAMES: usize = 512;

thread_local! {
    /// Per thread, so that a build can attribute the count to the rows that the thread just ran.
    static SILENCED: Cell<u64> = const { Cell::new(0) };
}

/// How many mix-downs on this thread have silenced their audio since the last call.
pub fn take_silenced_mixes() -> u64 {
    SILENCED.take()
}

/// The energy of some audio, and of its mix-down.
#[derive(Default)]
pub(crate) struct Cancellation {
    separate: f64,
    mixed: f64,
}

impl Cancellation {
    /// Measures audio that is mixed down, or one chunk of it.
    pub(crate) fn add(&mut self, signal: Signal<'_>) {
        if signal.channels == 1 {
            return;
        }
        let step = (signal.frames() / MEASURED_FRAMES) | 1;
        for frame in signal.samples.chunks_exact(signal.channels).step_by(step) {
            self.separate += f64::from(frame.iter().map(|sample| sample * sample).sum::<f32>());
            self.mixed += f64::from(frame.iter().sum::<f32>().powi(2));
        }
    }

    /// Counts the mix-down if it silenced the audio.
    pub(crate) fn count(&self) {
        if self.mixed < MAX_POWER_RATIO * self.separate {
            SILENCED.set(SILENCED.get() + 1);
        }
    }
}
