//! An FFT and its inverse at a fast length, for convolution and correlation.

use std::cell::RefCell;
use std::sync::Arc;

use num_complex::Complex32;
use rustfft::{Fft, FftPlanner};

thread_local! {
    /// The planner never evicts a plan, but only four lengths are used per power of two.
    static PLANNER: RefCell<FftPlanner<f32>> = RefCell::new(FftPlanner::new());
}

pub(crate) struct Transform {
    forward: Arc<dyn Fft<f32>>,
    inverse: Arc<dyn Fft<f32>>,
    scratch: Vec<Complex32>,
}

impl Transform {
    /// Plans for the first fast length that is at least `least`.
    pub(crate) fn at_least(least: usize) -> Self {
        let least = least.max(32);
        Self::of_length(least.next_multiple_of(least.next_power_of_two() / 8))
    }

    pub(crate) fn of_length(len: usize) -> Self {
        let (forward, inverse) = PLANNER.with_borrow_mut(|planner| {
            (planner.plan_fft_forward(len), planner.plan_fft_inverse(len))
        });
        let scratch = forward.get_inplace_scratch_len().max(inverse.get_inplace_scratch_len());
        Self { forward, inverse, scratch: vec![Complex32::ZERO; scratch] }
    }

    pub(crate) fn len(&self) -> usize {
        self.forward.len()
    }

    pub(crate) fn forward(&mut self, values: &mut [Complex32]) {
        self.forward.process_with_scratch(values, &mut self.scratch);
    }

    /// The unnormalised inverse: a round trip multiplies the values by [`Self::len`].
    pub(crate) fn inverse(&mut self, values: &mut [Complex32]) {
        self.inverse.process_with_scratch(values, &mut self.scratch);
    }
}
