//! Runs kernels that are written in PTX under the fast pass and the race replay.

mod filter;
mod litmus;

use cuvet_engine::{CodePoint, Observer, Schedule};
use cuvet_ir::FunctionId;
use cuvet_report::{Finding, Limits};

use crate::test_launch::{self, GLOBAL_BYTES, global_address, with_launch};
use crate::{FastPass, LaunchContext, Search, find_races};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Filter {
    #[default]
    Coarse,
    ByWarp,
    /// All memory is suspect.
    None,
}

#[derive(Clone, Copy, Debug, Default)]
struct Run {
    blocks: u32,
    threads: u32,
    cluster: Option<u32>,
    filter: Filter,
    schedule: Schedule,
    limits: Limits,
}

impl Run {
    fn new(blocks: u32, threads: u32) -> Self {
        Self { blocks, threads, ..Self::default() }
    }

    /// With whether any check was dropped, and how many replays it took.
    fn check(self, body: &str) -> (Vec<Finding>, bool, u32) {
        let shape = (self.blocks, self.threads, self.cluster);
        with_launch(("", body), shape, self.limits, |context| self.check_in(context, body))
    }

    fn check_in(self, context: &LaunchContext, body: &str) -> (Vec<Finding>, bool, u32) {
        let (address, by_warp) = (global_address(context), self.filter == Filter::ByWarp);
        context.plans.needs_warp_epochs.store(by_warp, std::sync::atomic::Ordering::Relaxed);
        let run = |observer: &dyn Observer, schedule: &Schedule| {
            let outcome = test_launch::run(context, context.kernel, schedule, observer);
            assert!(outcome.failure.is_none(), "{:?} in {body}", outcome.failure);
        };
        let fast_pass = FastPass::new(context);
        run(&fast_pass, &self.schedule);
        let (_, mut suspicions) = fast_pass.finish();
        if self.filter == Filter::None {
            let point = CodePoint { function: FunctionId(0), index: 0 };
            suspicions.races.add_bytes(point, address..address + GLOBAL_BYTES, &self.limits);
            (0..self.blocks).for_each(|block| suspicions.races.add_block(point, block.into(), &self.limits));
        }
        let mut replays = 0;
        let replay = |observer: &dyn Observer| {
            replays += 1;
            run(observer, &Schedule { threads: 1, ..self.schedule });
            Ok::<_, ()>(true)
        };
        let findings = find_races(context, &suspicions, Search::ToFirstError, |_| false, replay).unwrap().findings;
        (findings, context.tally.has_dropped_checks(), replays)
    }
}
