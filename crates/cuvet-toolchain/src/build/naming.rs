//! Makes the internal names of a file's device code the same in every build of it, and unlike other files'.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::digest::Key;
use crate::error::Result;
use crate::flags::{Flags, Kind};
use crate::toolchain::Driver;
use crate::{Family, cache, process};

const ANCHOR_HEADER: &str = "#pragma GCC system_header\nchar CUVET_ANCHOR = 0;\n";

#[derive(Debug)]
pub(super) enum Naming {
    /// The user's seed or, for what the user built, the names that the compiler gave then.
    Untouched,
    /// The option that takes a seed.
    Seeded(&'static str),
    /// An nvcc that takes no seed derives the names from the file's first external definition, and from its own
    /// process number if there is none. This header supplies a definition, on the host only.
    Anchored(PathBuf),
}

impl Naming {
    pub(super) fn choose(driver: &Driver, flags: &Flags) -> Result<Self> {
        if flags.has(Kind::RandomSeed) {
            Ok(Self::Untouched)
        } else if driver.family == Family::Clang {
            Ok(Self::Seeded("-cuid="))
        } else if takes_random_seed(driver)? {
            Ok(Self::Seeded("-frandom-seed=0x"))
        } else {
            cache::text_file(&driver.home, "anchor.h", ANCHOR_HEADER).map(Self::Anchored)
        }
    }

    pub(super) fn arguments(&self, source: &Path) -> Vec<OsString> {
        let seed = &Key::new("seed").text(source).hex()[..7];
        match self {
            Self::Untouched => Vec::new(),
            Self::Seeded(option) => vec![format!("{option}{seed}").into()],
            Self::Anchored(header) => vec!["-include".into(), header.into(), format!("-DCUVET_ANCHOR=__{seed}").into()],
        }
    }
}

fn takes_random_seed(driver: &Driver) -> Result<bool> {
    cache::value(&driver.home, &Key::new("takes a random seed").tool(&driver.program), |scratch| {
        Ok(driver
            .home
            .finish(process::command(&driver.program, scratch).arg("--help"))?
            .output
            .contains("--frandom-seed"))
    })
}
