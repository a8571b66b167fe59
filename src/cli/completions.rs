//! `wavefeed completions`.

use anyhow::Result;
use clap_complete::Shell;

/// Print a script that completes wavefeed's commands and options in your shell
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Args {
    /// The shell
    shell: Shell,
}

const EXAMPLES: &str = "\
Examples:
  source <(wavefeed completions bash)    # in ~/.bashrc
  source <(wavefeed completions zsh)     # in ~/.zshrc, after compinit
  wavefeed completions fish > ~/.config/fish/completions/wavefeed.fish";

pub(super) fn run(args: Args, mut command: clap::Command) -> Result<()> {
    // clap_complete panics if it cannot write, so the script goes to a buffer first.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "wavefeed", &mut script);
    print!("{}", String::from_utf8_lossy(&script));
    Ok(())
}
