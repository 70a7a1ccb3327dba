//! `cuvet toolchain`, as a user runs it.

use std::path::Path;
use std::process::Command;

/// The exit status, standard output and standard error.
fn toolchain(home: Option<&Path>, arguments: &[&str]) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cuvet"));
    let done = command.arg("toolchain").args(arguments).envs(home.map(|home| ("CUVET_HOME", home))).output().unwrap();
    (done.status.code().unwrap(), String::from_utf8(done.stdout).unwrap(), String::from_utf8(done.stderr).unwrap())
}

#[test]
fn an_empty_home_has_nothing_to_show_or_remove() {
    let home = tempfile::tempdir().unwrap();
    let (status, listed, _) = toolchain(Some(home.path()), &["list"]);
    assert!(status == 0 && listed.contains("clang@23") && !listed.contains("installed"), "{listed}");
    for (arguments, words) in [
        (["path", "nvcc@12.6"], "cuvet toolchain install nvcc@12.6"),
        (["remove", "nvcc@12.6"], "not installed"),
        (["install", "nvcc@9.1"], "nvcc@12.2"),
    ] {
        let (status, printed, said) = toolchain(Some(home.path()), &arguments);
        assert!(status == 2 && printed.is_empty() && said.contains(words), "{said}");
    }
}

#[test]
fn an_installed_toolchain_has_a_path() {
    assert!(toolchain(None, &["install", "nvcc@13.0"]).1.contains("ptxas 13.0"));
    let (_, path, _) = toolchain(None, &["path", "nvcc@13.0"]);
    assert!(Path::new(path.trim_end()).join("bin/nvcc").is_file());
}
