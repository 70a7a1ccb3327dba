//! `cuvet lint`: defects that show in the source.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cuvet_lint::{Linter, Request, select_rules};
use cuvet_toolchain::{BuildRequest, Home};

use crate::inputs::config_for;
use crate::options::Options;

#[derive(Args, Debug)]
pub(crate) struct Lint {
    #[command(flatten)]
    options: Options,

    /// Take files and flags from this folder's compile_commands.json
    #[arg(short = 'p', value_name = "BUILD_DIR")]
    database: Option<PathBuf>,

    /// Run only these rules; `default` and `all` are groups
    #[arg(long, value_name = "RULES", value_delimiter = ',')]
    select: Vec<String>,

    /// Leave out these rules
    #[arg(long, value_name = "RULES", value_delimiter = ',')]
    ignore: Vec<String>,

    /// Apply the fixes that are safe
    #[arg(long)]
    fix: bool,

    /// Also run clang-tidy, with the project's .clang-tidy
    #[arg(long)]
    tidy: bool,

    /// Lint nothing, and write a compile_commands.json for clangd and clang-tidy in this folder
    #[arg(long, value_name = "DIR", num_args = 0..=1, default_missing_value = ".", conflicts_with_all = ["fix", "tidy"])]
    export_database: Option<PathBuf>,

    /// Files and folders [default: the build's CUDA files, else the working folder]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Lint {
    pub(crate) fn execute(self) -> Result<u8> {
        let config = config_for(self.paths.first().or(self.database.as_ref()))?;
        let select = if self.select.is_empty() { &config.lint.select } else { &self.select };
        // A rule that is asked for by name runs, whatever the file says.
        let ignored = config.lint.ignore.iter().filter(|rule| !self.select.contains(rule)).chain(&self.ignore);
        let rules = select_rules(select, &Vec::from_iter(ignored.cloned()))?;

        let BuildRequest { flags, include_dirs, defines, arch, .. } = self.options.build_request(Vec::new())?;
        let with = self.options.with.clone();
        let request = Request { paths: self.paths, database: self.database, with, flags, include_dirs, defines, arch };
        let mut linter = Linter::new(&Home::from_env()?, &request, self.options.settings()?.threads)?;
        if let Some(folder) = &self.export_database {
            writeln!(io::stderr(), "wrote {}", linter.export_database(folder)?.display())?;
            return Ok(0);
        }
        (linter.rules, linter.config, linter.fix, linter.tidy) = (rules, config, self.fix, self.tidy);
        let report = linter.run()?;
        self.options.print(&report, &request.paths)?;
        Ok(report.exit_status())
    }
}
