//! The process that the user starts only watches over a second one, the worker. So however that ends, no process and
//! no scratch folder is left, and a crash is reported as cuvet's.

use std::hash::{BuildHasher, RandomState};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result};
use cuvet_toolchain::{Home, OFFLINE_VARIABLE, RUN_VARIABLE, descendants};
use rustix::process::{self, Pid, Signal, WaitId, WaitIdOptions, WaitOptions};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

const SUPERVISOR_VARIABLE: &str = "CUVET_SUPERVISOR";
const INTERRUPTIONS: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
/// The time that processes get to end by themselves.
const GRACE: Duration = Duration::from_secs(1);

pub(crate) enum Ending {
    Exited(u8),
    Signalled { signal: i32 },
}

/// Of one length, since the size of the environment decides the addresses on the program's stack.
fn spelled(pid: Pid) -> String {
    format!("{:010}", pid.as_raw_pid())
}

/// Whether this is a worker, which then also ends with its supervisor.
pub(crate) fn join() -> bool {
    let is_worker = process::getppid().is_some_and(|parent| env::var(SUPERVISOR_VARIABLE) == Ok(spelled(parent)));
    if is_worker {
        _ = process::set_parent_process_death_signal(Some(Signal::KILL));
    }
    is_worker
}

/// Runs this command line again as a worker. After an interruption it does not return, but dies of that signal.
pub(crate) fn supervise(is_offline: bool) -> Result<Ending> {
    let home = Home::from_env()?;
    Home::cache_limit()?;
    // The worker says what is wrong with a home that cannot be written, if it has to write.
    let cache = home.use_cache().ok();
    // The name of a run within another goes on from that one's.
    let run = format!("{}{:08x}-", env::var(RUN_VARIABLE).unwrap_or_default(), RandomState::new().hash_one(()) as u32);
    // A shell may have handed us children of its own, as for `> >(tee log)`.
    let spared = if has_children() { descendants::of(process::getpid(), &[]) } else { Vec::new() };
    _ = process::set_child_subreaper(Some(process::getpid()));
    let mut signals = Signals::new(heeded_interruptions().chain([SIGCHLD]))?;

    let (mut worker, mut arguments) = (Command::new(env::current_exe()?), env::args_os());
    worker.arg0(arguments.next().unwrap_or_default()).args(arguments);
    worker.env(SUPERVISOR_VARIABLE, spelled(process::getpid())).env(RUN_VARIABLE, &run);
    worker.envs(is_offline.then_some((OFFLINE_VARIABLE, "1")));
    let worker = Pid::from_child(&worker.spawn().context("cuvet cannot start itself")?);
    home.keep_scratch_of(&run);

    let ending = signals.forever().find_map(|signal| match signal {
        SIGCHLD => reap().find(|(pid, _)| *pid == worker).map(|(_, ending)| ending),
        _ => {
            let_finish(worker, signal);
            Some(Ending::Signalled { signal })
        }
    });
    let ending = ending.context("cuvet lost its signals")?;
    let interruption = match ending {
        Ending::Signalled { signal } if INTERRUPTIONS.contains(&signal) => Some(signal),
        _ => None,
    };
    end_descendants(interruption.and_then(Signal::from_named_raw).unwrap_or(Signal::TERM), &spared);
    home.remove_scratch_of(&run);
    match interruption {
        Some(signal) => signal_hook::low_level::emulate_default_handler(signal)?,
        None => cache.into_iter().for_each(|cache| cache.trim()),
    }
    Ok(ending)
}

/// The worker prints what it has found before it dies of the signal.
fn let_finish(worker: Pid, signal: i32) {
    _ = process::kill_process(worker, Signal::from_named_raw(signal).unwrap_or(Signal::TERM));
    let start = Instant::now();
    while start.elapsed() < 5 * GRACE && reap().all(|(pid, _)| pid != worker) {
        thread::sleep(Duration::from_millis(5));
    }
}

/// Those that whoever started us, such as `nohup`, has not chosen to ignore.
pub(crate) fn heeded_interruptions() -> impl Iterator<Item = i32> {
    let ignored = procfs::process::Process::myself().and_then(|own| own.stat()).map_or(0, |stat| stat.sigignore);
    INTERRUPTIONS.into_iter().filter(move |signal| ignored >> (signal - 1) & 1 == 0)
}

fn has_children() -> bool {
    process::waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT).is_ok()
}

/// The children that have ended, among which are orphans.
fn reap() -> impl Iterator<Item = (Pid, Ending)> {
    std::iter::from_fn(|| process::wait(WaitOptions::NOHANG).ok()?).map(|(pid, status)| {
        match status.terminating_signal() {
            Some(signal) => (pid, Ending::Signalled { signal }),
            None => (pid, Ending::Exited(status.exit_status().unwrap_or_default() as u8)),
        }
    })
}

fn end_descendants(first: Signal, spared: &[Pid]) {
    let left = || {
        reap().for_each(drop);
        if has_children() { descendants::of(process::getpid(), spared) } else { Vec::new() }
    };
    let (start, mut pids) = (Instant::now(), left());
    pids.iter().for_each(|&pid| _ = process::kill_process(pid, first));
    while !pids.is_empty() && start.elapsed() < 3 * GRACE {
        thread::sleep(Duration::from_millis(5));
        pids = left();
        pids.iter().filter(|_| start.elapsed() > GRACE).for_each(|&pid| _ = process::kill_process(pid, Signal::KILL));
    }
}
