//! Drives the real command and library.

mod augment;
mod feature_recipes;
mod features;
mod manifests;
mod reference;
mod support;
