//! How much of each kernel's work is repeated at the source level, which is much slower.
//!
//! Launches run whole while they fit in their kernel's budget, or in the program's. Past that a sample of the blocks
//! runs, with those that show a new feature.

use std::sync::Arc;

use cuvet_engine::Sample;
use cuvet_report::{Limit, Limits};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::features::{Feature, Features};
use crate::job::Job;

pub(crate) struct Budget(Mutex<Accounts>);

struct Accounts {
    /// What is left of the program's budget, if it has one.
    shared: Option<u64>,
    /// By module and kernel.
    kernels: FxHashMap<(u64, Arc<str>), Account>,
}

#[derive(Default)]
struct Account {
    launches: u64,
    spent: u64,
    /// What its large launches have had of the program's budget.
    borrowed: u64,
    suspects: u64,
    spent_on_features: u64,
    /// Those that the source level has run.
    features: FxHashSet<Feature>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Share {
    Whole,
    /// This many of its clusters, and those of these blocks.
    Sample(u64, ExtraBlocks),
    /// Even one cluster is too much, so only its first instructions are run.
    Start,
}

type ExtraBlocks = [Option<u64>; Sample::MAX_EXTRA];

const NO_EXTRA: ExtraBlocks = [None; Sample::MAX_EXTRA];

/// What a launch asks of the budget.
#[derive(Clone, Copy)]
struct Request {
    charge: u64,
    clusters: u64,
    is_cooperative: bool,
    /// Its blocks may wait for earlier ones, so only the first can run without the rest.
    polls: bool,
    /// It has an error, so the source level decides who is blamed.
    is_suspect: bool,
}

impl Budget {
    pub(crate) fn new(shared: Option<u64>) -> Self {
        Self(Mutex::new(Accounts { shared, kernels: FxHashMap::default() }))
    }

    /// For a launch that took so many warp instructions at the PTX level.
    pub(super) fn grant(
        &self,
        job: Job,
        (steps, polls): (u64, bool),
        features: Option<&Features>,
        is_suspect: bool,
    ) -> Option<Share> {
        let (launch, limits) = (job.launch, job.limits());
        let request = Request {
            charge: limits.charge(steps, launch.block.count()),
            clusters: launch.grid.count() / launch.cluster.map_or(1, |cluster| cluster.count()),
            is_cooperative: launch.cooperative,
            polls,
            is_suspect,
        };
        let Accounts { shared, kernels } = &mut *self.0.lock();
        let account = kernels.entry((launch.module.id(), launch.kernel.clone())).or_default();
        let share = account.grant(limits, request, shared);
        let share = account.add_features(limits, request, share, features.map(Features::take).unwrap_or_default());
        match share {
            _ if !job.variants.project.has_sources() => {}
            Some(Share::Whole) => {}
            Some(Share::Sample(..)) => job.tally.reach(Limit::SourceSample),
            Some(Share::Start) => job.tally.reach(Limit::SourceStart),
            None => job.tally.reach(Limit::SourceKernel),
        }
        share
    }
}

impl Account {
    fn grant(&mut self, limits: &Limits, request: Request, shared: &mut Option<u64>) -> Option<Share> {
        let Request { charge, clusters, is_cooperative, is_suspect, .. } = request;
        self.launches += 1;
        if is_suspect && charge <= limits.source_suspect && self.suspects < limits.source_suspects {
            self.suspects += 1;
            return Some(Share::Whole);
        }
        let has_budget = self.spent < limits.source_kernel;
        if let Some(left) = shared.as_mut().filter(|_| !has_budget || charge > limits.source_kernel) {
            *left = left.saturating_add((charge / 1000).saturating_mul(limits.source_share));
            let large = if charge > limits.source_kernel { charge } else { 0 };
            // After its first large launch, a kernel leaves half of the budget to the others.
            let is_fair = self.borrowed == 0 || large == 0 || self.borrowed + large <= limits.source_program / 2;
            if let Some(rest) = left.checked_sub(charge.max(limits.source_least_charge)).filter(|_| is_fair) {
                (*left, self.borrowed) = (rest, self.borrowed + large);
                return Some(Share::Whole);
            }
        }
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
            count => (Share::Sample(count.max(1), NO_EXTRA), for_a_cluster.max(2 * limits.source_sample)),
        };
        self.spent += cost.max(limits.source_least_charge);
        Some(share)
    }

    /// Widens `share` to the blocks that show new features, each of which is given with the first block that has it.
    fn add_features(
        &mut self,
        limits: &Limits,
        request: Request,
        share: Option<Share>,
        mut features: FxHashMap<Feature, u64>,
    ) -> Option<Share> {
        features.retain(|feature, _| !self.features.contains(feature));
        let left = limits.source_novel.saturating_sub(self.spent_on_features);
        let (whole, for_a_cluster) =
            (request.charge.max(limits.source_least_charge), request.charge.div_ceil(request.clusters.max(1)));
        let can_choose = !request.is_cooperative && !request.polls && whole > limits.source_sample;
        let (share, cost) = match share {
            _ if features.is_empty() => return share,
            Some(Share::Whole) => (Share::Whole, 0),
            None | Some(Share::Sample(..)) if can_choose && for_a_cluster <= left => {
                let mut blocks: Vec<u64> = features.values().copied().collect();
                // A feature that shows first in a late block is a rare one.
                blocks.sort_unstable_by(|a, b| b.cmp(a));
                blocks.dedup();
                blocks.truncate((left / for_a_cluster).min(Sample::MAX_EXTRA as u64) as usize);
                features.retain(|_, block| *block == 0 || blocks.contains(block));
                let count = if let Some(Share::Sample(count, _)) = share { count } else { 1 };
                let cost = (for_a_cluster * blocks.len() as u64).max(limits.source_least_charge);
                (Share::Sample(count, std::array::from_fn(|index| blocks.get(index).copied())), cost)
            }
            _ if whole <= left => (Share::Whole, whole),
            _ => return share,
        };
        self.spent_on_features += cost;
        self.features.extend(features.into_keys());
        Some(share)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits = Limits::DEFAULT;

    fn request(charge: u64, clusters: u64) -> Request {
        Request { charge, clusters, is_cooperative: false, polls: false, is_suspect: false }
    }

    fn first(request: Request) -> Option<Share> {
        Account::default().grant(&LIMITS, request, &mut None)
    }

    #[test]
    fn a_large_launch_is_sampled_if_it_can_be_split() {
        let large = 10 * LIMITS.source_unsplit;
        assert_eq!(first(request(LIMITS.source_kernel, 100)), Some(Share::Whole));
        assert_eq!(first(request(large, large / LIMITS.source_sample * 5)), Some(Share::Sample(5, NO_EXTRA)));
        assert_eq!(first(request(LIMITS.source_unsplit, 1)), Some(Share::Whole));
        assert_eq!(first(request(large, 1)), Some(Share::Start));
        assert_eq!(first(Request { is_cooperative: true, ..request(large, 1 << 20) }), Some(Share::Start));
    }

    #[test]
    fn a_spent_budget_leaves_turns_to_powers_of_two_and_to_launches_with_errors() {
        let mut account = Account::default();
        account.grant(&LIMITS, request(LIMITS.source_kernel, 1), &mut None);
        let turns: Vec<u64> = (2..20).filter(|_| account.grant(&LIMITS, request(10, 1), &mut None).is_some()).collect();
        assert_eq!(turns, [2, 4, 8, 16]);
        let suspect = Request { is_suspect: true, ..request(LIMITS.source_suspect, 9) };
        let whole = (0..9).filter(|_| account.grant(&LIMITS, suspect, &mut None) == Some(Share::Whole)).count();
        assert_eq!(whole as u64, LIMITS.source_suspects);
    }

    #[test]
    fn the_programs_budget_serves_until_it_is_spent_and_grows_with_the_run() {
        let (mut shared, half) = (Some(LIMITS.source_program), request(LIMITS.source_program / 2, 1 << 20));
        let mut is_whole = || Account::default().grant(&LIMITS, half, &mut shared) == Some(Share::Whole);
        assert_eq!([is_whole(), is_whole(), is_whole()], [true, true, false]);
        assert_eq!((0..1000).filter(|_| is_whole()).count() as u64, LIMITS.source_share);
    }

    #[test]
    fn the_large_launches_of_one_kernel_get_half_of_the_programs_budget() {
        let (mut account, mut shared) = (Account::default(), Some(LIMITS.source_program));
        let large = request(LIMITS.source_program / 8, 1 << 20);
        assert_eq!((0..8).filter(|_| account.grant(&LIMITS, large, &mut shared) == Some(Share::Whole)).count(), 4);
    }

    #[test]
    fn a_new_feature_brings_in_its_block_once() {
        let (mut account, large) = (Account::default(), request(1 << 30, 1 << 20));
        let mut with =
            |feature, block| account.add_features(&LIMITS, large, None, [(feature, block)].into_iter().collect());
        let only = |block| Some(Share::Sample(1, std::array::from_fn(|index| (index == 0).then_some(block))));
        assert_eq!(with(Feature::Argument(0, 3), 77), only(77));
        assert_eq!(with(Feature::Argument(0, 3), 78), None);
        assert_eq!(with(Feature::Argument(0, 4), 79), only(79));
    }

    #[test]
    fn a_thorough_check_runs_everything() {
        let (mut account, limits) = (Account::default(), LIMITS.thorough());
        assert!((0..9).all(|_| account.grant(&limits, request(1 << 40, 9), &mut None) == Some(Share::Whole)));
    }
}
