//! Drives the real command and library.
