//! Drives the real command and library.

mod augment;
mod manifests;
mod feature_recipes;
mod features;
mod reference;
mod support;
