//! The meeting of a warpgroup's four warps, and their matrix product.

use cuvet_ir::matrix::{Tile, WARPGROUP_WARPS, WarpOperands, WarpgroupMma};
use cuvet_ir::{BarrierKind, WARP_SIZE};

use super::flow::Flow;
use super::{Done, Env, Group, Scratch, StepContext, Trap, fault};
use crate::bytes::RawAccess;
use crate::lanes::Mask;
use crate::state::{Arrival, BARRIERS, Path, Reason, Spot, Step};
use crate::{AccessKind, FaultKind};

impl Group {
    pub(super) fn sync_warpgroups(&mut self, env: &Env, scratch: &mut Scratch, at: Path) -> Flow {
        let threads = (WARPGROUP_WARPS * WARP_SIZE) as u32;
        if at.lanes.warpgroups().all(|lanes| lanes.count() == threads) {
            return Flow::Next;
        }
        for lanes in at.lanes.warpgroups() {
            let barrier = BARRIERS + env.thread(lanes.first()).thread / threads;
            let (warps, kind) = (WARPGROUP_WARPS as u32, BarrierKind::Sync);
            scratch.arrivals.push(Arrival { barrier, warps, kind, lanes, votes: Mask::NONE });
            self.wait(at.with(lanes), Reason::Barrier(barrier));
        }
        Flow::Left
    }
}

impl StepContext<'_, '_> {
    pub(super) fn warpgroup_product(&mut self, mma: WarpgroupMma, step: &Step) -> Done {
        step.src.iter().for_each(|&slot| self.regs.expand(slot));
        let warps: Vec<usize> = self.regs.lanes().warps().map(|(warp, _)| warp).collect();
        let tile_of_b =
            |cx: &Self, warp: usize| mma.tile_of_b(cx.regs.pair(&step.src[mma.places().b..], warp * WARP_SIZE));
        // Warps that share `B` share the work of decoding it.
        let teams: Vec<&[usize]> = warps.chunk_by(|&a, &b| tile_of_b(self, a) == tile_of_b(self, b)).collect();
        for team in teams {
            let mut operands = team.iter().map(|&warp| self.operands(mma, step, warp)).collect::<Done<Vec<_>>>()?;
            let b = self.gather_tile(tile_of_b(self, team[0]), team[0] * WARP_SIZE)?;
            self.regs.layout.simd.run(
                &mut operands,
                #[inline(always)]
                |operands, _| mma.evaluate(&b, operands),
            );
            for (&warp, WarpOperands { sums, .. }) in team.iter().zip(operands) {
                self.regs.scratch.results.iter_mut().zip(sums).for_each(|(row, sums)| row.0[warp] = sums);
            }
        }
        self.regs.commit_all(&step.dst);
        Ok(())
    }

    fn operands(&self, mma: WarpgroupMma, step: &Step, warp: usize) -> Done<WarpOperands> {
        let (first, places) = (warp * WARP_SIZE, mma.places());
        if self.threads.live.0[warp] != u32::MAX {
            return Err(fault(
                (self.regs.lanes() & Mask::in_warp(warp, u32::MAX)).first(),
                FaultKind::PartialWarpgroup,
            ));
        } else if self.regs.lanes().0[warp] != u32::MAX {
            let name = "a `wgmma` that the threads of a warp reach through different calls";
            return Err(Box::new(Trap::Unsupported { lane: self.regs.lanes().first(), name }));
        }
        let source = |word: usize| self.regs.slot(step.src[word]).source();
        let mut a = [0; _];
        if mma.has_a_in_registers {
            a = WarpgroupMma::rows_of(|word, lane| source(word).lane(first + lane));
        } else {
            let own = self.env.thread(first).thread as usize / WARP_SIZE % WARPGROUP_WARPS;
            a.copy_from_slice(&self.gather_tile(mma.tile_of_a(self.regs.pair(&step.src, first), own), first)?);
        }
        let adds = source(places.adds).lane(first) != 0;
        let sums =
            (places.sums..step.src.len()).map(|word| if adds { source(word).warp(warp) } else { [0; WARP_SIZE] });
        Ok(WarpOperands { a, metadata: source(places.metadata).warp(warp), sums: sums.collect() })
    }

    fn gather_tile(&self, tile: Tile, lane: usize) -> Done<Vec<u8>> {
        tile.gather(self.env.block.rank, |address| {
            let Spot { space, address } = Spot::generic(address);
            let outside =
                || fault(lane, FaultKind::OutOfBounds { access: AccessKind::Load, space, address, bytes: 16 });
            Ok(self.env.shared.bytes(0).get_run(self.env.shared_offset(address, 16).ok_or_else(outside)?))
        })
    }
}
