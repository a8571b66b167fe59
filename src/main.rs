//! The `wavefeed` command.

use std::env;
use std::process::ExitCode;

// Each batch allocates and frees megabytes, which the system's allocator maps and faults in anew.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let_lance_use_every_core();
    wavefeed::cli::main(env::args_os()).into()
}

/// Lance keeps two cores from its encoders, which on a small machine makes a commit end on one.
#[allow(unsafe_code, reason = "Lance takes this setting from the environment alone")]
fn let_lance_use_every_core() {
    const SPARED_CORES: &str = "LANCE_IO_CORE_RESERVATION";
    if env::var_os(SPARED_CORES).is_none() {
        // SAFETY: no other thread has started yet.
        unsafe { env::set_var(SPARED_CORES, "0") };
    }
}
