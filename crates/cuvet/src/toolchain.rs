//! `cuvet toolchain`.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use clap::Subcommand;
use cuvet_toolchain::{Home, Package, Part, Toolchain};

#[derive(Subcommand)]
pub(crate) enum ToolchainAction {
    /// Show what can be installed, and what is
    List,
    /// Install a toolchain with all that a check needs
    Install {
        /// Such as nvcc@12.6 or clang@20
        name: String,
    },
    /// Delete an installed toolchain
    Remove {
        /// As `cuvet toolchain list` shows it
        name: String,
    },
    /// Print the folder of an installed toolchain
    Path {
        /// As `cuvet toolchain list` shows it
        name: String,
    },
}

impl ToolchainAction {
    pub(crate) fn run(self) -> Result<()> {
        let home = Home::from_env()?;
        let mut out = io::stdout().lock();
        match self {
            Self::List => {
                for package in Package::all() {
                    let state = if package.is_installed(&home) { "installed" } else { "available" };
                    writeln!(out, "{:<14} {state}", package.name())?;
                }
            }
            Self::Install { name } => {
                let package = Package::named(&name)?;
                package.install(&home)?;
                if package.is_compiler() {
                    let toolchain = Toolchain::pinned(&home, package)?;
                    package.cuda()?.add(&home, Part::Dev)?;
                    package.cuda()?.add(&home, Part::Nvml)?;
                    for companion in cuvet_toolchain::companions(toolchain.family()) {
                        Package::named(companion)?.install(&home)?;
                    }
                    writeln!(out, "{name} is installed: {}, {}", toolchain.describe(), toolchain.describe_ptxas())?;
                } else {
                    writeln!(out, "{} is installed", package.name())?;
                }
            }
            Self::Remove { name } => {
                ensure!(Package::named(&name)?.remove(&home)?, "{name} is not installed");
                writeln!(out, "{name} is removed")?;
            }
            Self::Path { name } => {
                let package = Package::named(&name)?;
                ensure!(package.is_installed(&home), "{name} is not installed: run `cuvet toolchain install {name}`");
                writeln!(out, "{}", package.path(&home).display())?;
            }
        }
        Ok(())
    }
}
