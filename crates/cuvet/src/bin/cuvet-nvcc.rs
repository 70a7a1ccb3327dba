//! `cuvet cc` as one word, for `CMAKE_CUDA_COMPILER`.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let cuvet = env::current_exe().map_or_else(|_| "cuvet".into(), |own| own.with_file_name("cuvet"));
    let error = Command::new(&cuvet).arg("cc").args(env::args_os().skip(1)).exec();
    eprintln!("error: cannot run {}: {error}", cuvet.display());
    ExitCode::from(2)
}
