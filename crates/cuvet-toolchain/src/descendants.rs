//! The processes below one, which a compiler or a program may have started without telling.

use std::fs;

use rustix::process::Pid;

/// Parents come before their children. Those that are `spared` are left out, with all below them.
pub fn of(root: Pid, spared: &[Pid]) -> Vec<Pid> {
    let parents: Vec<(Pid, Pid)> = (fs::read_dir("/proc").into_iter().flatten().flatten())
        .filter_map(|entry| {
            let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
            let status = fs::read(entry.path().join("stat")).ok()?;
            // The state and the parent follow the name, which may hold anything.
            let parent =
                String::from_utf8_lossy(&status).rsplit(')').next()?.split_whitespace().nth(1)?.parse().ok()?;
            Some((pid, Pid::from_raw(parent)?)).filter(|_| !spared.contains(&pid))
        })
        .collect();
    let (mut found, mut next) = (vec![root], 0);
    while let Some(&parent) = found.get(next).filter(|_| next <= parents.len()) {
        found.extend(parents.iter().filter(|pair| pair.1 == parent).map(|pair| pair.0));
        next += 1;
    }
    found.split_off(1)
}
