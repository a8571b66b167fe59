//! Drives the real command and library.

mod support;
