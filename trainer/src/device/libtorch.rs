//! libtorch's devices.

#![allow(deprecated, reason = "libtorch is burn's one GPU back end that builds offline")]

use burn::backend::LibTorch;
use burn::backend::libtorch::TchTensor;
use burn::tensor::{Device, Tensor};
use tch::{Kind, TchError};

pub(super) fn cpu() -> Result<Device, String> {
    Ok(Device::libtorch())
}

/// Describes libtorch's CUDA library, if it is loaded.
pub(super) fn cuda_library() -> Result<String, String> {
    if !tch::utils::has_cudart() {
        return Err("this libtorch has no CUDA library (libtorch_cuda); install a CUDA build of \
                    torch, and build wavefeed again"
            .into());
    }
    let version = tch::utils::version_cudart();
    Ok(format!("built for CUDA {}.{}", version / 1000, version % 1000 / 10))
}

/// Opens a GPU, after checking that an upload and a convolution work on it.
pub(super) fn cuda(gpu: usize) -> Result<Device, String> {
    let library = cuda_library()?;
    match tch::Cuda::device_count() as usize {
        0 => Err(format!(
            "libtorch ({library}) sees no GPU: CUDA_VISIBLE_DEVICES hides it, or the driver is too old for that CUDA"
        )),
        gpus if gpu >= gpus => {
            Err(format!("there is no cuda:{gpu}; the last is cuda:{}", gpus - 1))
        }
        _ => {
            convolve_on(gpu)
                .map_err(|error| error.to_string().lines().next().unwrap_or_default().to_owned())?;
            // libtorch's threads would be idle, and would spin on the cores that the feed needs.
            tch::set_num_threads(1);
            // A run has few shapes, so it pays to time cuDNN's kernels once for each.
            tch::Cuda::cudnn_set_benchmark(true);
            Ok(Device::libtorch_cuda(gpu))
        }
    }
}

fn convolve_on(gpu: usize) -> Result<f64, TchError> {
    let x = send(&tch::Tensor::f_ones([1, 1, 3, 3], (Kind::Float, tch::Device::Cpu))?, gpu)?;
    x.f_conv2d(&x, None::<&tch::Tensor>, 1, 0, 1, 1)?.f_double_value(&[0; 4])
}

/// Copies `host` to pinned memory and queues the transfer from there.
fn send(host: &tch::Tensor, gpu: usize) -> Result<tch::Tensor, TchError> {
    let device = tch::Device::Cuda(gpu);
    // The public `pin_memory` warns on every call, about an argument that tch cannot leave out.
    host.f_internal_pin_memory(device)?.f_to_device_(device, Kind::Float, true, false)
}

pub(super) fn upload<const D: usize>(values: &[f32], shape: [usize; D], gpu: usize) -> Tensor<D> {
    let size = [values.len() as i64];
    // SAFETY: the view covers exactly `values`, is only read, and is gone before this returns.
    #[allow(unsafe_code, reason = "saves a copy of every batch")]
    let view = unsafe {
        tch::Tensor::from_blob(values.as_ptr().cast(), &size, &[1], Kind::Float, tch::Device::Cpu)
    };
    // burn's own operations also panic when an allocation fails.
    let tensor = send(&view, gpu).unwrap_or_else(|error| panic!("{error}"));
    Tensor::<1>::from_primitive::<LibTorch>(TchTensor::new(tensor)).reshape(shape)
}
