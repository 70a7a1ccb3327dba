//! docs/rules holds what `cuvet explain` prints, and docs/limits.md the limits. `cargo xtask docs` rewrites both.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

fn explain(rule: Option<&str>) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_cuvet")).arg("explain").args(rule).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_pages_are_current() {
    let index = explain(None);
    let names = index.lines().filter_map(|row| Some(row.strip_prefix("| [")?.split_once(']')?.0));
    let mut pages: BTreeMap<_, _> = names.map(|name| (format!("{name}.md"), explain(Some(name)))).collect();
    pages.insert("README.md".into(), index.clone());

    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/rules");
    if env::var_os("CUVET_WRITE_MANUAL").is_some() {
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir(&folder).unwrap();
        pages.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), pages.len(), "run `cargo xtask docs`");
    for (name, text) in pages {
        assert_eq!(fs::read_to_string(folder.join(&name)).ok(), Some(text), "{name}: run `cargo xtask docs`");
    }
}

#[test]
fn the_limits_are_current() {
    let (path, text) = (
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/limits.md"),
        cuvet_report::Limits::DEFAULT.to_markdown(),
    );
    if env::var_os("CUVET_WRITE_MANUAL").is_some() {
        fs::write(&path, &text).unwrap();
    }
    assert_eq!(fs::read_to_string(path).ok(), Some(text), "run `cargo xtask docs`");
}
