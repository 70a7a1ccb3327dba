//! How much of each kernel's work is repeated at the source level, which is much slower.

use std::sync::Arc;

use cuvet_report::{Limit, Limits};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::job::Job;

/// By module and kernel.
#[derive(Default)]
pub(crate) struct Budget(Mutex<FxHashMap<(u64, Arc<str>), Account>>);

#[derive(Default)]
struct Account {
    launches: u64,
    spent: u64,
    suspects: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Share {
    Whole,
    /// This many of its clusters.
    Sample(u64),
    /// Even one cluster is too much, so only its first instructions are run.
    Start,
}

/// What a launch asks of the budget.
#[derive(Clone, Copy)]
struct Request {
    charge: u64,
    clusters: u64,
    is_cooperative: bool,
    /// It has an error, so the source level decides who is blamed.
    is_suspect: bool,
}

impl Budget {
    /// For a launch that took so many warp instructions at the PTX level.
    pub(super) fn grant(&self, job: Job, steps: u64, is_suspect: bool) -> Option<Share> {
        let (launch, limits) = (job.launch, job.limits());
        let request = Request {
            charge: limits.charge(steps, launch.block.count()),
            clusters: launch.grid.count() / launch.cluster.map_or(1, |cluster| cluster.count()),
            is_cooperative: launch.cooperative,
            is_suspect,
        };
        let share =
            self.0.lock().entry((launch.module.id(), launch.kernel.clone())).or_default().grant(limits, request);
        match share {
            _ if !job.variants.project.has_sources() => {}
            Some(Share::Whole) => {}
            Some(Share::Sample(_)) => job.tally.reach(Limit::SourceSample),
            Some(Share::Start) => job.tally.reach(Limit::SourceStart),
            None => job.tally.reach(Limit::SourceKernel),
        }
        share
    }
}

impl Account {
    fn grant(&mut self, limits: &Limits, request: Request) -> Option<Share> {
        let Request { charge, clusters, is_cooperative, is_suspect } = request;
        self.launches += 1;
        if is_suspect && charge <= limits.source_suspect && self.suspects < limits.source_suspects {
            self.suspects += 1;
            return Some(Share::Whole);
        }
        let has_budget = self.spent < limits.source_kernel;
        // Later launches have other inputs, so ever fewer of them still get a turn.
        if !has_budget && !self.launches.is_power_of_two() {
            return None;
        }
        let for_a_cluster = charge.div_ceil(clusters.max(1));
        let (share, cost) = match limits.source_sample / for_a_cluster.max(1) {
            _ if charge <= if has_budget { limits.source_kernel } else { limits.source_sample } => {
                (Share::Whole, charge)
            }
            _ if has_budget && (clusters == 1 || is_cooperative) && charge <= limits.source_unsplit => {
                (Share::Whole, charge)
            }
            0 if !has_budget => return None,
            _ if is_cooperative || for_a_cluster > limits.source_kernel => (Share::Start, limits.source_kernel),
            count => (Share::Sample(count.max(1)), for_a_cluster.max(2 * limits.source_sample)),
        };
        self.spent += cost.max(limits.source_least_charge);
        Some(share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits::DEFAULT;

    fn request(charge: u64, clusters: u64) -> Request {
        Request { charge, clusters, is_cooperative: false, is_suspect: false }
    }

    fn first(request: Request) -> Option<Share> {
        Account::default().grant(&LIMITS, request)
    }

    #[test]
    fn a_large_launch_is_sampled_if_it_can_be_split() {
        let large = 10 * LIMITS.source_unsplit;
        assert_eq!(first(request(LIMITS.source_kernel, 100)), Some(Share::Whole));
        assert_eq!(first(request(large, large / LIMITS.source_sample * 5)), Some(Share::Sample(5)));
        assert_eq!(first(request(LIMITS.source_unsplit, 1)), Some(Share::Whole));
        assert_eq!(first(request(large, 1)), Some(Share::Start));
        assert_eq!(first(Request { is_cooperative: true, ..request(large, 1 << 20) }), Some(Share::Start));
    }

    #[test]
    fn a_spent_budget_leaves_turns_to_powers_of_two_and_to_launches_with_errors() {
        let mut account = Account::default();
        account.grant(&LIMITS, request(LIMITS.source_kernel, 1));
        let turns: Vec<u64> = (2..20).filter(|_| account.grant(&LIMITS, request(10, 1)).is_some()).collect();
        assert_eq!(turns, [2, 4, 8, 16]);
        let suspect = Request { is_suspect: true, ..request(LIMITS.source_suspect, 9) };
        let whole = (0..9).filter(|_| account.grant(&LIMITS, suspect) == Some(Share::Whole)).count();
        assert_eq!(whole as u64, LIMITS.source_suspects);
    }

    #[test]
    fn a_thorough_check_runs_everything() {
        let (mut account, limits) = (Account::default(), LIMITS.thorough());
        assert!((0..9).all(|_| account.grant(&limits, request(1 << 40, 9)) == Some(Share::Whole)));
    }
}
