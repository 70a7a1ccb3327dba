//! How much of each kernel's work is repeated at the source level, which is much slower.

use std::sync::Arc;

use cuvet_device::Launch;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// All in instructions that the PTX level's groups execute.
const FOR_A_KERNEL: u64 = 40_000;
/// A launch up to this size is run whole, and so is one ten times as large that cannot be split.
const WHOLE: u64 = 40_000;
const FOR_A_SAMPLE: u64 = 8_000;
const MAX_SUSPECTS: u32 = 4;
/// What setting up any launch is reckoned at.
const LEAST_COST: u64 = 200;

pub(super) struct Budget {
    is_unlimited: bool,
    /// By module and kernel.
    accounts: Mutex<FxHashMap<(u64, Arc<str>), Account>>,
}

#[derive(Default)]
struct Account {
    launches: u64,
    spent: u64,
    suspects: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Share {
    Whole,
    /// This many of its clusters.
    Sample(u64),
    /// Even one cluster is too much, so only its first instructions are run.
    Start,
}

impl Budget {
    pub(super) fn new(is_unlimited: bool) -> Self {
        Self { is_unlimited, accounts: Mutex::default() }
    }

    /// A launch that `is_suspect` is worth much more, since the source level decides who is blamed.
    pub(super) fn grant(&self, launch: &Launch, steps: u64, is_suspect: bool) -> Option<Share> {
        let mut accounts = self.accounts.lock();
        let account = accounts.entry((launch.module.id(), launch.kernel.clone())).or_default();
        account.launches += 1;
        if is_suspect && steps <= 50 * WHOLE && account.suspects < MAX_SUSPECTS {
            account.suspects += 1;
            return Some(Share::Whole);
        }
        // Later launches have other inputs, so ever fewer of them still get a turn.
        if !self.is_unlimited && account.spent >= FOR_A_KERNEL && !account.launches.is_power_of_two() {
            return None;
        }
        let clusters = launch.grid.count() / launch.cluster.map_or(1, |cluster| cluster.count());
        let for_a_cluster = steps.div_ceil(clusters.max(1));
        let is_first = account.spent < FOR_A_KERNEL;
        let (share, cost) = match FOR_A_SAMPLE / for_a_cluster.max(1) {
            _ if self.is_unlimited || steps <= if is_first { WHOLE } else { FOR_A_SAMPLE } => (Share::Whole, steps),
            _ if is_first && (clusters == 1 || launch.cooperative) && steps <= 10 * WHOLE => (Share::Whole, steps),
            0 if !is_first => return None,
            _ if launch.cooperative || for_a_cluster > WHOLE => (Share::Start, FOR_A_KERNEL),
            count => (Share::Sample(count.max(1)), for_a_cluster.max(2 * FOR_A_SAMPLE)),
        };
        account.spent += cost.max(LEAST_COST);
        Some(share)
    }

    /// For [`Share::Start`], in the source level's own instructions.
    pub(super) const START_STEPS: u64 = 5 * FOR_A_KERNEL;
}
