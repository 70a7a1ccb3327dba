//! Where the processor's time goes.

use procfs::process::Process;

/// In seconds, user and system together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub own: f64,
    /// In the compilers and nvdisasm.
    pub tools: f64,
}

impl Usage {
    pub fn so_far() -> Self {
        let Ok(stat) = Process::myself().and_then(|own| own.stat()) else { return Self::default() };
        let ticks = procfs::ticks_per_second() as f64;
        Self { own: (stat.utime + stat.stime) as f64 / ticks, tools: (stat.cutime + stat.cstime) as f64 / ticks }
    }

    pub fn since(self, before: Self) -> Self {
        Self { own: self.own - before.own, tools: self.tools - before.tools }
    }
}
