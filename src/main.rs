//! The `wavefeed` command.

use std::process::ExitCode;

// Each batch allocates and frees megabytes, which the system's allocator maps and faults in anew.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    wavefeed::cli::main(std::env::args_os()).into()
}
