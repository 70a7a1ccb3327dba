//! Where the processor's time goes.

use std::fs;

/// The unit of `/proc` on every Linux for x86-64.
const TICKS_A_SECOND: f64 = 100.0;

/// In seconds, user and system together.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub own: f64,
    /// In the compilers and nvdisasm.
    pub tools: f64,
}

impl Usage {
    pub fn so_far() -> Self {
        let status = fs::read_to_string("/proc/self/stat").unwrap_or_default();
        // The program's name comes in brackets, and may hold anything.
        let fields = status.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11);
        match fields.take(4).filter_map(|field| field.parse::<f64>().ok()).collect::<Vec<_>>()[..] {
            [user, system, their_user, their_system] => {
                Self { own: (user + system) / TICKS_A_SECOND, tools: (their_user + their_system) / TICKS_A_SECOND }
            }
            _ => Self::default(),
        }
    }

    pub fn since(self, before: Self) -> Self {
        Self { own: self.own - before.own, tools: self.tools - before.tools }
    }
}
