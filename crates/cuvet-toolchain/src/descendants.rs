//! The processes below one, which a compiler or a program may have started without telling.

use std::ffi::OsStr;

use rustix::process::Pid;

/// Parents come before their children. Those that are `spared` are left out, with all below them.
pub fn of(root: Pid, spared: &[Pid]) -> Vec<Pid> {
    let parents: Vec<(Pid, Pid)> = (procfs::process::all_processes().into_iter().flatten().flatten())
        .filter_map(|process| Pid::from_raw(process.pid).zip(Pid::from_raw(process.stat().ok()?.ppid)))
        .filter(|(pid, _)| !spared.contains(pid))
        .collect();
    let (mut found, mut next) = (vec![root], 0);
    while let Some(&parent) = found.get(next).filter(|_| next <= parents.len()) {
        found.extend(parents.iter().filter(|pair| pair.1 == parent).map(|pair| pair.0));
        next += 1;
    }
    found.split_off(1)
}

/// The name of each live process below this one, with whether it is a child of this one.
pub fn names() -> Vec<(Pid, String, bool)> {
    let own = rustix::process::getpid();
    let describe = |pid: Pid| {
        let stat = procfs::process::Process::new(pid.as_raw_pid()).and_then(|process| process.stat()).ok()?;
        (stat.state != 'Z').then_some((pid, stat.comm, stat.ppid == own.as_raw_pid()))
    };
    of(own, &[]).into_iter().filter_map(describe).collect()
}

/// How many live processes were started with this setting. Orphans go to the supervisor, this one's parent.
pub fn count_with_setting(name: &OsStr, value: &OsStr) -> usize {
    let has_it = |pid: &Pid| {
        let settings = procfs::process::Process::new(pid.as_raw_pid()).and_then(|process| process.environ());
        settings.is_ok_and(|settings| settings.get(name).is_some_and(|found| found == value))
    };
    rustix::process::getppid().map_or(0, |parent| of(parent, &[]).into_iter().filter(has_it).count())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_child_is_found_unless_it_is_spared() {
        let mut child = Command::new("sleep").arg("600").spawn().unwrap();
        let (own, pid) = (rustix::process::getpid(), Pid::from_child(&child));
        let found = [of(own, &[]), of(own, &[pid])].map(|pids| pids.contains(&pid));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!(found, [true, false]);
    }
}
