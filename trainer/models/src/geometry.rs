//! The shape of a convolution.

/// A convolution over `[rows, channels, height, width]`. The padding is chosen so that the output
/// size is the input size divided by the stride, or multiplied by it when transposed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Geometry {
    pub(crate) kernel: [usize; 2],
    pub(crate) stride: [usize; 2],
    pub(crate) dilation: [usize; 2],
    pub(crate) transposed: bool,
}

impl Geometry {
    pub(crate) const fn square(kernel: usize, stride: usize) -> Self {
        Self { kernel: [kernel; 2], stride: [stride; 2], dilation: [1; 2], transposed: false }
    }

    pub(crate) const fn transposed(self) -> Self {
        Self { transposed: true, ..self }
    }

    pub(crate) fn padding(&self) -> [usize; 2] {
        [0, 1].map(|axis| (self.kernel[axis] - 1) * self.dilation[axis] / 2)
    }

    pub(crate) fn output_padding(&self) -> [usize; 2] {
        self.stride.map(|stride| if self.transposed { stride - 1 } else { 0 })
    }
}
