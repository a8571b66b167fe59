//! Drives the real command and library.

mod augment;
mod support;
