//! The pinned archives of every package, as `cargo xtask pins` wrote them.

use std::sync::LazyLock;

use super::Package;
use crate::Mirrors;

#[derive(Clone, Copy, Debug)]
pub(super) enum Registry {
    Conda,
    Pypi,
}

#[derive(Clone, Debug)]
pub(super) struct Pin {
    pub(super) registry: Registry,
    /// Below the registry's base address.
    pub(super) path: String,
    pub(super) sha256: String,
}

impl Pin {
    pub(super) fn url(&self, mirrors: &Mirrors) -> String {
        let base = match self.registry {
            Registry::Conda => &mirrors.conda,
            Registry::Pypi => &mirrors.pypi,
        };
        format!("{}/{}", base.trim_end_matches('/'), self.path)
    }
}

pub(super) static PACKAGES: LazyLock<Vec<Package>> = LazyLock::new(|| {
    let mut packages: Vec<Package> = Vec::new();
    for row in include_str!("../../pins.tsv").lines().filter(|row| !row.starts_with('#')) {
        let (name, registry, path, sha256) = match row.split('\t').collect::<Vec<_>>()[..] {
            [name, "conda", path, sha256] => (name, Registry::Conda, path, sha256),
            [name, "pypi", path, sha256] => (name, Registry::Pypi, path, sha256),
            _ => panic!("pins.tsv has a malformed row: {row}"),
        };
        let pin = Pin { registry, path: path.into(), sha256: sha256.into() };
        match packages.last_mut().filter(|package| package.name == name) {
            Some(package) => package.pins.push(pin),
            None => packages.push(Package { name: name.into(), pins: vec![pin] }),
        }
    }
    packages
});
