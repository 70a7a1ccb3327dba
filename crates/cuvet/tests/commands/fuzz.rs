//! `cuvet fuzz`.

use std::fs;
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;

use crate::workspace::{Done, Workspace, finish};

const QUICK: [&str; 5] = ["fuzz", "--language=ptx", "--threads=1", "--no-survey", "--format=json"];

/// A ptxas with one fault of our making: it takes `abs` for `neg`.
pub(crate) const CONFUSED: &str = r#"for word; do
    case "$word" in *.ptx) sed 's/abs\.s/neg.s/' "$word" > "$word.ptx"; word=$word.ptx;; esac
    shift; set -- "$@" "$word"
done
exec "$PTXAS" "$@" -O0"#;

fn fuzz(workspace: &Workspace, arguments: &[&str]) -> Value {
    let done = workspace.cuvet(&[&QUICK, arguments].concat());
    assert_eq!(done.status, 0, "{done:?}");
    done.json()
}

fn fault<'a>(summary: &'a Value, name: &str) -> &'a Value {
    let mut faults = summary["faults"].as_array().unwrap().iter();
    faults.find(|fault| fault["name"] == name).unwrap_or_else(|| panic!("no {name} in {summary:#}"))
}

fn refusal(done: Done, cause: &str) {
    assert!(done.status == 2 && done.stderr.contains(cause), "{done:?}");
}

#[test]
fn shards_find_a_fault_reduce_it_and_merge_into_one_finding() {
    let workspace = Workspace::new("");
    let with = format!("--with={}", workspace.toolkit_with_ptxas(CONFUSED));
    let shard = |part, out| fuzz(&workspace, &[&with, "--programs=60", "--shard", part, "--out", out]);
    let counts =
        [shard("1/2", "a"), shard("2/2", "b")].map(|summary| fault(&summary, "ptxas-abs")["programs"].as_u64());

    let merge = || workspace.cuvet(&["fuzz", "merge", "--format=json", "--out=all", "a", "b"]).json();
    let merged = merge();
    assert_eq!(merged["programs"], 120);
    assert!(merged["proofs"]["attempted"].as_u64() > Some(0), "{merged:#}");
    assert_eq!(fault(&merged, "ptxas-abs")["programs"].as_u64(), counts.into_iter().sum());
    assert_eq!(merge(), merged);

    let file = |name: &str| format!("all/findings/ptxas-abs/{name}");
    let read = |name: &str| fs::read_to_string(workspace.path(&file(name))).unwrap();
    assert!(
        read("reduced.ptx").lines().count() < 25 && read("REPORT.md").contains("should be"),
        "{}",
        read("reduced.ptx")
    );
    let replayed =
        workspace.cuvet(&["check", &with, "--format=json", &file("reduced.ptx"), "--replay", &file("launch.json")]);
    assert_eq!(replayed.json()["verdict"], "ptxas");
    assert_eq!(workspace.cuvet(&["run", &file("reduced.cu")]).stdout, "right\n");
    assert!(workspace.cuvet(&["run", &with, "--level=sass", &file("reduced.cu")]).stdout.ends_with("wrong\n"));

    // Whatever a folder says stays text on the page.
    let record = fs::read_to_string(workspace.path("a/findings/ptxas-abs/finding.json")).unwrap();
    let hostile = record.replace("abs.s", "</pre><script>alert(1)</script>");
    fs::write(workspace.path("a/findings/ptxas-abs/finding.json"), hostile).unwrap();
    assert_eq!(workspace.cuvet(&["fuzz", "merge", "--out=page", "a"]).status, 0);
    let page = fs::read_to_string(workspace.path("page/index.html")).unwrap();
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && page.contains("STG"));
}

#[test]
fn a_crash_is_reduced_and_the_campaign_goes_on_past_it() {
    let workspace = Workspace::new("");
    let with = workspace.toolkit_with_ptxas(
        r#"for word; do case "$word" in *.ptx) grep -q 'abs\.s' "$word" && kill -SEGV $$;; esac; done
           exec "$PTXAS" "$@" -O0"#,
    );
    let summary = fuzz(&workspace, &["--with", &with, "--programs=60", "--out=out"]);
    assert!(fault(&summary, "compiler-crash-abs")["programs"].as_u64() > Some(1), "{summary:#}");
    assert_eq!((&summary["programs"], &summary["unchecked"]), (&60.into(), &0.into()));
    let reduced = fs::read_to_string(workspace.path("out/findings/compiler-crash-abs/reduced.ptx")).unwrap();
    assert!(reduced.contains("abs.s") && reduced.lines().count() < 25, "{reduced}");
}

#[test]
fn a_kernel_that_hangs_the_compiler_is_kept_and_spoils_no_other() {
    let workspace = Workspace::new("");
    let with = workspace.toolkit_with_ptxas(
        r#"for word; do case "$word" in *.ptx) grep -q 'entry k1(' "$word" && while :; do :; done;; esac; done
           exec "$PTXAS" "$@" -O0"#,
    );
    let summary = fuzz(&workspace, &["--with", &with, "--programs=3", "--out=out"]);
    assert_eq!((&summary["programs"], &summary["unchecked"]), (&3.into(), &1.into()));
    let kept = fs::read_to_string(workspace.path("out/unchecked/1-1.ptx")).unwrap();
    assert!(kept.starts_with("// ptxas ran out of time"), "{kept}");
}

#[test]
fn a_campaign_that_is_killed_goes_on_with_what_it_had_not_reduced() {
    let workspace = Workspace::new("");
    let with = format!("--with={}", workspace.toolkit_with_ptxas(CONFUSED));
    let mut command = workspace.command(env!("CARGO_BIN_EXE_cuvet"));
    let mut first =
        command.args(QUICK).args([&with, "--programs=60", "--out=out"]).stdout(Stdio::null()).spawn().unwrap();
    while !fs::read_to_string(workspace.path("out/campaign.json"))
        .is_ok_and(|state| state.contains(r#""programs": 60"#))
    {
        assert_eq!(first.try_wait().unwrap(), None);
        std::thread::sleep(Duration::from_millis(10));
    }
    refusal(workspace.cuvet(&["fuzz", "merge", "--out=out", "out"]), "another cuvet is at work");
    first.kill().unwrap();
    first.wait().unwrap();
    assert!(!workspace.path("out/findings/ptxas-abs").exists());

    let summary = fuzz(&workspace, &[&with, "--programs=0", "--out=out"]);
    let filed: Option<u64> = summary["faults"].as_array().unwrap().iter().map(|fault| fault["programs"].as_u64()).sum();
    assert!(fault(&summary, "ptxas-abs")["programs"].as_u64() > Some(0));
    assert_eq!((summary["programs"].as_u64(), summary["faulty"].as_u64()), (Some(60), filed));
}

#[test]
fn bad_usage_and_bad_folders_are_refused_and_left_as_they_are() {
    let workspace = Workspace::new("");
    refusal(workspace.cuvet(&["fuzz"]), "--out");
    refusal(workspace.cuvet(&["fuzz", "--out=out", "--shard=3/2"]), "with I from 1 to N");
    refusal(workspace.cuvet(&["fuzz", "--out=out", "--flags=--no-such-flag"]), "no-such-flag");
    refusal(workspace.cuvet(&["fuzz", "merge", "--out=out", "missing"]), "missing holds no campaign");
    assert!(!workspace.path("out").exists());
    for (name, text, cause) in [
        ("index.html", "mine", "is no campaign's"),
        ("campaign.json", "{", "campaign.json is damaged"),
        ("campaign.json", r#"{"format": 2}"#, "has format 2"),
    ] {
        fs::write(workspace.path(name), text).unwrap();
        refusal(workspace.cuvet(&["fuzz", "--out=."]), cause);
        assert_eq!(fs::read_to_string(workspace.path(name)).unwrap(), text);
    }
}

#[test]
fn the_merge_follows_the_shards_on_their_cluster_whatever_else_sbatch_prints() {
    let workspace = Workspace::new("");
    let sbatch =
        "#!/bin/sh\necho \"$@\" >> ../../calls\necho '--> Checking the allocation'\necho \"$ANSWER\"\necho Bye";
    fs::write(workspace.path("draft"), sbatch).unwrap();
    let submit = |answer: &str| {
        let script =
            "install draft sbatch; PATH=$PWD:$PATH cuvet fuzz --slurm 2 --language ptx --format json --out all";
        finish(workspace.shell("sh").arg(script).env("ANSWER", answer))
    };
    assert_eq!(submit("4711;north").json()["shards_job"], "4711");
    let calls = fs::read_to_string(workspace.path("calls")).unwrap();
    let merge = calls.lines().nth(1).unwrap();
    for option in ["--dependency=afterany:4711", "--clusters=north", "--open-mode=append"] {
        assert!(merge.split(' ').any(|word| word == option), "{merge}");
    }
    refusal(submit("Submitted"), "no job number");
}
