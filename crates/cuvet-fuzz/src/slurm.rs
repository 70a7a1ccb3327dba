//! Submits a campaign's shards as a Slurm job array, and their merge as a job that follows it.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use cuvet_toolchain::{Home, IoContext};

use crate::{BatchRunner, Campaign, Error, Folder, Language, Result};

/// For the survey, and a batch that is under way when the time is up.
const SPARE_MINUTES: u64 = 15;

/// The numbers that Slurm gave the jobs.
pub struct Submitted {
    pub shards: String,
    pub merge: String,
}

impl Campaign {
    /// `cuvet`, the folder and cuvet's home must be at the same paths on the nodes.
    pub fn submit(&self, home: &Home, cuvet: &Path, shards: u32) -> Result<Submitted> {
        // This also installs the tools, which a node may be unable to.
        BatchRunner::new(home, &self.target)?.try_out(self.language.unwrap_or(Language::Ptx))?;
        let out = std::path::absolute(Folder::open(&self.out)?.path()).cannot("use", &self.out)?;
        let logs = out.join("shards");
        fs::create_dir_all(&logs).cannot("create", &logs)?;
        let text = |path: &Path| quoted(path.to_str().ok_or_else(|| unquotable(&path.display().to_string()))?);
        let start = format!("CUVET_HOME={} exec {} fuzz", text(home.root())?, text(cuvet)?);
        let options = self.options()?.join(" ");
        let shard = format!("{start} {options} --shard=$SLURM_ARRAY_TASK_ID/{shards} --out=$SLURM_ARRAY_TASK_ID");
        // A shard that never started has no folder.
        let merge = format!(
            "set --; for folder in */; do [ -e \"$folder/campaign.json\" ] && set -- \"$@\" \"./$folder\"; done; \
             {start} merge --out=.. \"$@\""
        );
        let minutes = self.duration.as_secs().div_ceil(60) + SPARE_MINUTES;
        let array =
            [format!("--array=1-{shards}"), format!("--cpus-per-task={}", self.threads), "--output=%a.log".into()];
        let (shards, cluster) = sbatch(&logs, "cuvet-fuzz", minutes, &array, &shard)?;
        let mut after = vec![format!("--dependency=afterany:{shards}"), "--output=merge.log".into()];
        // A job's number means something only on its own cluster.
        after.extend(cluster.map(|cluster| format!("--clusters={cluster}")));
        let (merge, _) = sbatch(&logs, "cuvet-merge", SPARE_MINUTES, &after, &merge)
            .map_err(|error| Error::Unsuitable(format!("the shards are job {shards}, but for their merge {error}")))?;
        Ok(Submitted { shards, merge })
    }

    /// As words of a shell.
    fn options(&self) -> Result<Vec<String>> {
        let mut options = vec![
            format!("--with={}", self.target.with),
            format!("--arch={}", self.target.arch),
            format!("--flags={}", cuvet_toolchain::flags::join_flags(&self.target.flags)?),
            format!("--seed={}", self.seed),
            format!("--seconds={}", self.duration.as_secs()),
            format!("--threads={}", self.threads),
        ];
        options.extend(self.programs.map(|count| format!("--programs={count}")));
        options.extend(self.language.map(|language| format!("--language={}", language.name())));
        options.extend((!self.surveys).then(|| "--no-survey".into()));
        options.iter().map(|option| quoted(option)).collect()
    }
}

fn unquotable(word: &str) -> Error {
    Error::Unsuitable(format!("`{word}` cannot be written in a job's script"))
}

fn quoted(word: &str) -> Result<String> {
    shlex::try_quote(word).map(Into::into).map_err(|_| unquotable(word))
}

/// Gives the job's number, and its cluster if Slurm names one. The job runs in `folder`.
fn sbatch(
    folder: &Path,
    name: &str,
    minutes: u64,
    options: &[String],
    script: &str,
) -> Result<(String, Option<String>)> {
    let mut command = Command::new("sbatch");
    command.current_dir(folder).stdin(Stdio::null()).args(["--parsable", "--job-name", name]).args(options);
    // A campaign that is resumed keeps its earlier logs.
    command.arg("--open-mode=append");
    // An option would override the user's own setting.
    command.args(std::env::var_os("SBATCH_TIMELIMIT").is_none().then(|| format!("--time={minutes}")));
    let done = command.arg("--wrap").arg(script).output().cannot("run", Path::new("sbatch"))?;
    let (answer, complaint) = (String::from_utf8_lossy(&done.stdout), String::from_utf8_lossy(&done.stderr));
    if !done.status.success() {
        return Err(Error::Unsuitable(format!("sbatch refused the job: {}", (answer + complaint).trim())));
    }
    // A site's filter may print lines of its own, before or after the answer.
    let job = answer.lines().rev().find_map(|line| {
        let mut parts = line.trim().splitn(2, ';');
        let number = parts.next().filter(|number| number.parse::<u32>().is_ok())?;
        Some((number.into(), parts.next().map(String::from)))
    });
    job.ok_or_else(|| Error::Unsuitable(format!("sbatch printed no job number; see `squeue`. It printed: {answer}")))
}
