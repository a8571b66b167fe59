//! The `wavefeed` command.

fn main() {}
