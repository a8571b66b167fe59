//! Drives the real command and library.

mod augment;
mod build;
mod cluster;
mod export;
mod feature_recipes;
mod features;
mod feed;
mod golden;
mod manifests;
mod reference;
mod sql;
mod support;
mod train;
mod user_functions;
