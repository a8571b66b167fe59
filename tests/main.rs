//! Drives the real command and library.

mod augment;
mod manifests;
mod support;
