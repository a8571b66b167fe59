//! Convolutions whose gradients come from libtorch's own kernels.
//!
//! burn computes a weight's gradient as a forward convolution whose kernel is the whole output.
//! That is a few dozen sums of a million terms each, which leaves most of a GPU idle.

#![allow(deprecated, reason = "libtorch is burn's one GPU back end that builds offline")]

use burn::backend::autodiff::checkpoint::base::Checkpointer;
use burn::backend::autodiff::checkpoint::strategy::NoCheckpointing;
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::libtorch::TchTensor;
use burn::backend::{Autodiff, LibTorch};
use burn::tensor::Tensor;

use crate::geometry::Geometry;

type Training = Autodiff<LibTorch>;

/// Convolves `x`. Returns `None` unless the tensors are on libtorch with autodiff.
pub(crate) fn convolve(
    x: Tensor<4>,
    weight: Tensor<4>,
    bias: Tensor<1>,
    geometry: Geometry,
) -> Option<Tensor<4>> {
    let operands = [
        x.try_into_primitive::<Training>().ok()?,
        weight.try_into_primitive::<Training>().ok()?,
        bias.try_into_primitive::<Training>().ok()?,
    ];
    let leaves = operands.each_ref().map(|operand| {
        // Sharing `storage` keeps burn from overwriting what the backward pass reads.
        let TchTensor { tensor, storage } = operand.primitive();
        let tensor = tensor.detach().set_requires_grad(operand.is_tracked());
        TchTensor { tensor, storage: storage.clone() }
    });
    let signed = |pair: [usize; 2]| pair.map(|size| size as i64);
    let output = leaves[0].tensor.convolution(
        &leaves[1].tensor,
        Some(&leaves[2].tensor),
        signed(geometry.stride),
        signed(geometry.padding()),
        signed(geometry.dilation),
        geometry.transposed,
        signed(geometry.output_padding()),
        1,
    );
    let value = TchTensor::new(output.detach());
    let nodes = operands.each_ref().map(|operand| operand.node());
    let result = match ConvBackward.prepare::<NoCheckpointing>(nodes).compute_bound().stateful() {
        OpsKind::Tracked(step) => step.finish((leaves, TchTensor::new(output)), value),
        OpsKind::UnTracked(step) => step.finish(value),
    };
    Some(Tensor::from_primitive::<Training>(result))
}

/// A node of burn's autodiff graph that runs libtorch's backward pass for one convolution.
#[derive(Debug)]
struct ConvBackward;

impl Backward<LibTorch, 3> for ConvBackward {
    type State = ([TchTensor; 3], TchTensor);

    fn backward(self, ops: Ops<Self::State, 3>, grads: &mut Gradients, _: &mut Checkpointer) {
        let (leaves, output) = ops.state;
        let upstream = grads.consume::<LibTorch>(&ops.node);
        let (nodes, wanted): (Vec<_>, Vec<_>) = (ops.parents.into_iter().zip(&leaves))
            .filter_map(|(node, leaf)| Some((node?, &leaf.tensor)))
            .unzip();
        // tch seeds a backward pass with ones. Multiplying makes `upstream` the output's gradient.
        let root = output.tensor * upstream.tensor;
        for (node, grad) in
            nodes.iter().zip(tch::Tensor::run_backward(&[root], &wanted, false, false))
        {
            grads.register::<LibTorch>(node.id, TchTensor::new(grad));
        }
    }
}

#[cfg(test)]
mod tests {
    use burn::nn::Initializer;
    use burn::optim::GradientsParams;
    use burn::prelude::*;
    use burn::tensor::{Distribution, Tolerance};

    use crate::geometry::Geometry;
    use crate::layers::Conv;

    /// The gradients of the input and of the weights.
    fn gradients(conv: &Conv, x: &TensorData, device: Device) -> [TensorData; 2] {
        let conv = conv.clone().fork(&device).train();
        let x = Tensor::<4>::from_data(x.clone(), &device.autodiff()).require_grad();
        let grads = conv.forward(x.clone()).square().mean().backward();
        let of_input = x.grad(&grads).unwrap();
        let weight = burn::module::list_param_ids(&conv)[0];
        let of_weight = GradientsParams::from_grads(grads, &conv).get::<4>(weight).unwrap();
        [of_input.into_data(), of_weight.into_data()]
    }

    #[test]
    fn gradients_equal_those_of_burn() {
        let _rng = crate::lock_rng();
        let flex = Device::flex();
        let x = Tensor::<4>::random([2, 3, 8, 6], Distribution::Default, &flex).into_data();
        for geometry in [Geometry::square(5, 2), Geometry::square(5, 2).transposed()] {
            let conv =
                Conv::new([3, 4], geometry, &Initializer::Uniform { min: -1.0, max: 1.0 }, &flex);
            conv.forward(Tensor::from_data(x.clone(), &flex));
            let expected = gradients(&conv, &x, Device::flex());
            for (found, expected) in gradients(&conv, &x, Device::libtorch()).iter().zip(&expected)
            {
                found.assert_approx_eq::<f32>(expected, Tolerance::absolute(1e-4));
            }
        }
    }
}
