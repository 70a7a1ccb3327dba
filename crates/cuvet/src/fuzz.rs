//! `cuvet fuzz`: faults that nobody has met yet.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand, ValueEnum, value_parser};
use cuvet_fuzz::{Campaign, Finding, Folder, Language, Run, Shard, Submitted, Summary, Target};
use cuvet_toolchain::{Home, Toolchain};
use serde_json::{Value, json};

use crate::options::{Format, Options};

#[derive(Args, Debug)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(crate) struct Fuzz {
    #[command(subcommand)]
    action: Option<FuzzAction>,

    #[command(flatten)]
    options: Options,

    /// The campaign's folder. A campaign that is already there goes on
    #[arg(long, value_name = "DIR", required = true)]
    out: Option<PathBuf>,

    /// How long to look for faults
    #[arg(long, value_name = "N", default_value_t = 600, value_parser = value_parser!(u32).range(1..))]
    seconds: u32,

    /// Stop sooner, after this many programs
    #[arg(long, value_name = "N")]
    programs: Option<u64>,

    /// Other programs; the same seed gives the same ones
    #[arg(long, value_name = "N", default_value_t)]
    seed: u64,

    /// Generate only this language [default: both]
    #[arg(long, value_enum)]
    language: Option<Generated>,

    /// Take only the Ith of N parts of the seed's programs
    #[arg(long, value_name = "I/N", default_value_t)]
    shard: Shard,

    /// Submit N shards as a Slurm job array, and their merge after it
    #[arg(long, value_name = "N", conflicts_with = "shard", value_parser = value_parser!(u32).range(1..))]
    slurm: Option<u32>,

    /// Do not try the faults with other versions, architectures and optimisation levels
    #[arg(long)]
    no_survey: bool,
}

#[derive(ValueEnum, Clone, Copy, Debug)]
enum Generated {
    Ptx,
    Cuda,
}

#[derive(Subcommand, Debug)]
enum FuzzAction {
    /// Join campaigns' folders, with one finding for each cause
    Merge {
        /// The folder that takes them in; it may hold a campaign already
        #[arg(long, value_name = "DIR")]
        out: PathBuf,

        /// The form of the summary
        #[arg(long, value_enum, default_value_t)]
        format: Format,

        /// The campaigns to join
        #[arg(value_name = "FOLDER", required = true)]
        folders: Vec<PathBuf>,
    },
}

impl Fuzz {
    pub(crate) fn execute(self) -> Result<u8> {
        let format = self.action.as_ref().map_or(self.options.format, |FuzzAction::Merge { format, .. }| *format);
        if format == Format::Sarif {
            bail!("`cuvet fuzz` has no SARIF form; use --format json");
        }
        let (text, json) = match (&self.action, self.slurm) {
            (Some(FuzzAction::Merge { out, folders, .. }), _) => summarise(&Folder::merge(out, folders)?),
            (None, Some(count)) => {
                let home = Home::from_env()?;
                let campaign = self.campaign(&home)?;
                let Submitted { shards, merge } = campaign.submit(&home, &std::env::current_exe()?, count)?;
                let page = campaign.out.join("index.html");
                let text = format!("the shards are job {shards}; job {merge} then writes {}\n", page.display());
                (text, json!({"format": 1, "shards_job": shards, "merge_job": merge}))
            }
            (None, None) => {
                let home = Home::from_env()?;
                let Summary { folder, programs, usage } = self.campaign(&home)?.run(&home)?;
                let (text, mut json) = summarise(&folder);
                json["this_run"] = json!({"programs": programs, "own_seconds": usage.own, "tool_seconds": usage.tools});
                (text, json)
            }
        };
        write!(io::stdout(), "{}", if format == Format::Json { format!("{json:#}\n") } else { text })?;
        Ok(0)
    }

    fn campaign(&self, home: &Home) -> Result<Campaign> {
        let request = self.options.build_request(Vec::new())?;
        if !request.include_dirs.is_empty() || !request.defines.is_empty() {
            bail!("generated programs have no use for -I or -D");
        }
        let with = Toolchain::resolve_for(home, self.options.with.as_deref(), &request.flags)?.name().into();
        Ok(Campaign {
            out: self.out.clone().context("name a folder with --out")?,
            target: Target { with, arch: request.arch, flags: request.flags },
            seed: self.seed,
            shard: self.shard,
            language: self.language.map(|language| match language {
                Generated::Ptx => Language::Ptx,
                Generated::Cuda => Language::Cuda,
            }),
            duration: Duration::from_secs(self.seconds.into()),
            programs: self.programs,
            threads: if self.slurm.is_some() { self.options.threads_or(1) } else { self.options.settings()?.threads },
            surveys: !self.no_survey,
        })
    }
}

fn summarise(folder: &Folder) -> (String, Value) {
    let total = |count: &dyn Fn(&Run) -> u64| folder.runs.iter().map(count).fold(0, u64::saturating_add);
    let (programs, faulty, unchecked) = (total(&Run::programs), total(&Run::faulty), total(&Run::unchecked_programs));
    let unreduced = total(&Run::unreduced);
    let rest = if unreduced > 0 { format!(" ({unreduced} not yet reduced)") } else { String::new() };
    let attempted = total(&|run| run.proofs(|counts| counts.attempted));
    let proved = total(&|run| run.proofs(|counts| counts.proved));
    let refuted = total(&|run| run.proofs(|counts| counts.refuted));
    let line = |finding: &Finding| format!("{:>7}  {}: {}\n", finding.total_hits(), finding.name, finding.symptom);
    let text = format!(
        "{}programs: {programs}, faulty: {faulty}{rest}, unchecked: {unchecked}, faults: {}\n\
         given to the prover: {attempted}, proved: {proved}, refuted: {refuted}\nwrote {}\n",
        folder.findings.iter().map(line).collect::<String>(),
        folder.findings.len(),
        folder.path().join("index.html").display(),
    );
    let entry = |finding: &Finding| {
        json!({"name": finding.name, "verdict": finding.symptom.verdict(), "message": finding.symptom.to_string(),
               "operations": finding.operations(), "programs": finding.total_hits()})
    };
    let faults: Vec<Value> = folder.findings.iter().map(entry).collect();
    let json = json!({"format": 1, "programs": programs, "faulty": faulty, "unreduced": unreduced,
                      "unchecked": unchecked, "faults": faults,
                      "proofs": {"attempted": attempted, "proved": proved, "refuted": refuted}});
    (text, json)
}
