//! Runs the real ffmpeg, and wraps it so that a test can set its version and count its runs.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::{env, fs};

use super::Scratch;

impl Scratch {
    #[track_caller]
    pub(crate) fn ffmpeg(&self, arguments: &str) {
        let mut command = Command::new("ffmpeg");
        command.args(["-v", "error"]).args(arguments.split(' ')).current_dir(self.path(""));
        assert!(command.status().unwrap().success(), "{arguments}");
    }

    /// Makes a folder for `PATH` whose `ffmpeg` states `version`. To decode, it adds a line to the
    /// file `runs` and then runs the shell command `decode`.
    pub(crate) fn wrap_ffmpeg(&self, version: &str, decode: &str) -> std::path::PathBuf {
        let (path, runs) = (env::var("PATH").unwrap(), self.path("runs"));
        let script = format!(
            "#!/bin/sh\nPATH='{path}'\n[ $1 = -version ] && exec echo ffmpeg version {version}\n\
             echo run >> '{}'\nexec {decode}\n",
            runs.display()
        );
        let program = self.write(&format!("bin-{version}/ffmpeg"), script);
        fs::set_permissions(program, fs::Permissions::from_mode(0o755)).unwrap();
        self.path(&format!("bin-{version}"))
    }

    /// How often a wrapped ffmpeg has decoded.
    pub(crate) fn ffmpeg_runs(&self) -> usize {
        fs::read_to_string(self.path("runs")).unwrap_or_default().lines().count()
    }
}
