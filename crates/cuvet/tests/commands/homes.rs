//! Homes that are private, shared or read-only.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::workspace::{Workspace, finish, repository_file};

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn the_default_home_and_saved_launches_are_private() {
    let workspace = Workspace::new("__global__ void k(int *p) { *p = 1; __trap(); }").with_own_home();
    let script = "umask 022; XDG_CACHE_HOME=$PWD/cache CUVET_HOME= cuvet toolchain list; cuvet check main.cu";
    let done = finish(workspace.shell("sh").arg(script));
    assert_eq!(mode(&workspace.path("cache/cuvet")), 0o700);
    let saved = fs::read_dir(workspace.path("home/launches")).unwrap_or_else(|_| panic!("{done:?}"));
    assert_eq!(saved.map(|file| mode(&file.unwrap().path())).collect::<Vec<_>>(), [0o600]);
}

#[test]
fn a_read_only_home_is_named_and_can_lend_its_toolchains() {
    let workspace = Workspace::new(&repository_file("examples/clamp_compare.cu")).with_own_home();
    // Root writes anywhere, unless it gives that right up.
    let plain =
        if rustix::process::geteuid().is_root() { "setpriv --bounding-set=-dac_override --inh-caps=-all" } else { "" };
    let run =
        |before: &str| finish(workspace.shell("sh").arg(format!("{before}; {plain} cuvet run --offline main.cu")));
    let refused = run("chmod a-w home");
    let lent = run("mkdir -p own/toolchains; ln -s $PWD/home/toolchains/* own/toolchains; export CUVET_HOME=own");
    fs::set_permissions(workspace.path("home"), PermissionsExt::from_mode(0o755)).unwrap();
    assert!(refused.status == 125 && refused.stderr.contains("home, cannot be written"), "{refused:?}");
    assert_eq!(lent.stdout, "in last bin: 0\n", "{lent:?}");
}
