//! Stubs for `libtorch.rs`, in a build without the feature `tch`.

use burn::tensor::Device;

pub(super) fn cpu() -> Result<Device, String> {
    Err("this wavefeed was built without the cargo feature `tch`; build it with \
         `--features tch`, as docs/training.md shows"
        .into())
}

pub(super) fn cuda_library() -> Result<String, String> {
    Err("not linked into this build".into())
}

pub(super) fn cuda(_gpu: usize) -> Result<Device, String> {
    cpu()
}
