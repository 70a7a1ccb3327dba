//! `cuvet cache`.

use std::io::{self, Write};

use anyhow::Result;
use clap::Subcommand;
use cuvet_toolchain::Home;

#[derive(Subcommand)]
pub(crate) enum CacheAction {
    /// Show how much it holds, and its limit
    Size,
    /// Delete cached builds and disassembly; toolchains and saved launches stay
    Clear,
}

impl CacheAction {
    pub(crate) fn run(self) -> Result<()> {
        let home = Home::from_env()?;
        let megabytes = home.cache_bytes() as f64 / 1e6;
        match self {
            Self::Size => {
                let limit = Home::cache_limit()? / 1_000_000;
                writeln!(io::stdout(), "{megabytes:.1} MB of at most {limit} MB, in {}", home.root().display())?;
            }
            Self::Clear => {
                home.clear_cache()?;
                writeln!(io::stdout(), "{megabytes:.1} MB are freed")?;
            }
        }
        Ok(())
    }
}
