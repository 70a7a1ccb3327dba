//! Whatever goes wrong, cuvet ends with a true word, and leaves no process and no damaged cache behind.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::workspace::{Done, Workspace, finish, repository_file};

const HAZARDS: &str = include_str!("hazards.cu");
const CUVET: &str = env!("CARGO_BIN_EXE_cuvet");

fn assert_nothing_is_left(workspace: &Workspace) {
    let folder = workspace.path("").canonicalize().unwrap();
    let processes = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path());
    let ours: Vec<_> =
        processes.filter(|process| process.join("cwd").read_link().is_ok_and(|cwd| cwd == folder)).collect();
    assert!(ours.is_empty(), "{ours:?}");
    let scratch: Vec<_> = fs::read_dir(workspace.path("home/scratch")).into_iter().flatten().collect();
    assert!(scratch.is_empty(), "{scratch:?}");
}

#[test]
fn a_program_that_misbehaves_harms_only_itself() {
    let workspace = Workspace::new(HAZARDS).with_own_home();
    let play = |command: &[&str], way: &str| -> Done {
        let done = workspace.cuvet(&[command, &["main.cu", "--", way]].concat());
        assert_nothing_is_left(&workspace);
        done
    };
    let expect = |way: &str, status: i32, printed: &str| {
        let done = play(&["run"], way);
        assert_eq!((done.status, &*done.stdout), (status, printed), "{way}: {done:?}");
        done.stderr
    };
    expect("crash", 128 + 11, "");
    expect("killed", 128 + 9, "");
    expect("fork", 0, "cudaSuccess\n");
    expect("many", 0, "0\ncudaSuccess\n");
    expect("large", 0, &("cudaErrorMemoryAllocation\n".repeat(4) + "cudaSuccess\n"));
    expect("cuvet-memory", 0, "cudaErrorIllegalAddress\n");
    // Only root can become another user, which is the second answer.
    expect("mailbox", 0, "1 0\ncudaSuccess\n");
    assert!(expect("recursion", 0, "cudaErrorIllegalAddress\n").contains("stack"));
    assert!(expect("cuvet-dies", 125, "").contains("cuvet itself died of signal 6"));

    let wild = play(&["run"], "wild");
    assert!(wild.stdout.lines().take(5).filter(|line| line.starts_with("cudaError")).count() == 5, "{wild:?}");
    let endless = play(&["run", "--timeout", "1"], "endless");
    assert!(endless.status == 125 && endless.stderr.contains("--timeout"), "{endless:?}");
    for (way, verdict) in [("killed", "inconclusive"), ("recursion", "source")] {
        assert_eq!(play(&["check", "--format", "json"], way).json()["verdict"], verdict, "{way}");
    }
    assert_eq!(play(&["check"], "cuvet-dies").status, 3);
}

#[test]
fn an_interruption_at_any_moment_leaves_a_cache_that_works() {
    let workspace = Workspace::new(HAZARDS).with_own_home();
    // While the compilers are found, while they run, and at last while the kernel does.
    for milliseconds in [Some(5), Some(40), Some(200), Some(500), Some(1100), None] {
        let mut command = workspace.command(CUVET);
        command.args(["check", "main.cu", "--", "endless"]).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
        match milliseconds {
            Some(pause) => std::thread::sleep(Duration::from_millis(pause)),
            None => assert_eq!(output.next().unwrap().unwrap(), "launched"),
        }
        // A shell makes its background jobs ignore SIGINT, and the tests may be one.
        let status = fs::read_to_string("/proc/self/status").unwrap();
        let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap().trim();
        let signal = if u64::from_str_radix(ignored, 16).unwrap() & 2 == 0 { Signal::INT } else { Signal::TERM };
        kill_process(Pid::from_child(&child), signal).unwrap();
        assert_eq!(child.wait().unwrap().signal(), Some(signal.as_raw()));
        assert_nothing_is_left(&workspace);
    }
    assert_eq!(workspace.cuvet(&["check", "--format", "json", "main.cu", "--", "nothing"]).json()["verdict"], "clean");
    assert_eq!(fs::read_to_string(workspace.path("main.cu")).unwrap(), HAZARDS);
}

#[test]
fn a_compiler_that_hangs_is_stopped_and_not_blamed() {
    let workspace = Workspace::new("__global__ void k() {}\nint main() { k<<<1, 1>>>(); }").with_own_home();
    let toolkit = workspace.toolkit_with_ptxas(r#"[ "$1" = --version ] && exec "$PTXAS" "$@"; sleep 9999"#);
    let check = |arguments: &[&str], seconds: &str| {
        let mut command = workspace.command(CUVET);
        finish(
            command
                .args(["check", "--with", &toolkit, "main.cu"])
                .args(arguments)
                .env("CUVET_COMPILER_SECONDS", seconds),
        )
    };
    // The time of a build is not the program's.
    let done = check(&["--timeout", "4"], "8");
    assert!(done.status == 3 && done.stdout.contains("may hang") && !done.stdout.contains("--timeout"), "{done:?}");
    assert_nothing_is_left(&workspace);
}

#[test]
fn writes_that_fail_halfway_blame_nobody_and_spoil_no_later_run() {
    let workspace = Workspace::new(&repository_file("examples/clamp_compare.cu")).with_own_home();
    // A limit on the size of files cuts writes short as a full disk does, and needs no privileges.
    for blocks in [0, 1, 200, 1500] {
        let script = format!(r#"trap '' XFSZ; ulimit -f {blocks}; exec "$0" run main.cu"#);
        let done = finish(workspace.command("sh").args(["-c", &script, CUVET]));
        assert!(
            done.status == 125 && done.stderr.starts_with("error: ") && !done.stderr.contains("itself"),
            "{done:?}"
        );
        assert_nothing_is_left(&workspace);
    }
    assert_eq!(workspace.cuvet(&["run", "main.cu"]).stdout, "in last bin: 0\n");
    let done = finish(workspace.command(CUVET).args(["explain", "leak"]).stdout(File::create("/dev/full").unwrap()));
    assert!(done.status == 2 && done.stderr.contains("No space left"), "{done:?}");
}

#[test]
fn a_failure_from_outside_the_program_is_not_blamed_on_it() {
    let workspace = Workspace::new(HAZARDS);
    workspace.build();
    let check = |script: &str| workspace.cuvet(&["check", "--", "sh", "-c", script]);
    for (script, status, words) in [
        ("./a.out nothing; exit 1", 1, "program-failure"),
        ("./a.out nothing; ./missing", 3, "is missing"),
        ("./a.out nothing; kill -XFSZ $$", 3, "ulimit -f"),
        ("exit 2", 3, "before any process had called CUDA"),
        ("sleep 600 & ./a.out nothing", 3, "the rest of 1 process"),
    ] {
        let done = check(script);
        assert!(done.status == status && done.stdout.contains(words), "{script}: {done:?}");
    }
    let done = finish(workspace.shell("sh").arg("head -c 3000 a.out >cut; chmod +x cut; cuvet check ./cut"));
    assert!(done.status == 2 && done.stderr.contains("cut short"), "{done:?}");
    let done = finish(workspace.shell("sh").arg("ulimit -f 400; cuvet check -DFRESH=$$ main.cu -- nothing"));
    assert!(done.status > 1 && !done.stdout.contains("compiler-crash"), "{done:?}");
}

#[test]
fn an_interruption_prints_what_was_found() {
    let workspace = Workspace::new(
        r#"#include <unistd.h>
        __global__ void clash(int *p) { *p = threadIdx.x; }
        int main() { int *p; cudaMalloc(&p, 4); clash<<<1, 32>>>(p); cudaDeviceSynchronize(); write(2, "ran\n", 4); pause(); }"#,
    );
    let mut command = workspace.command(CUVET);
    command.args(["check", "--format=json", "main.cu"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    assert!(BufReader::new(child.stderr.take().unwrap()).lines().any(|line| line.unwrap() == "ran"));
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let done = child.wait_with_output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&done.stdout).unwrap();
    assert_eq!(done.status.signal(), Some(Signal::TERM.as_raw()));
    assert!(report["findings"][0]["rule"] == "global-race" && report["unchecked"][0]["what"] == "the rest", "{report}");
}
