//! Warp operations among lanes that are all at hand.

use std::array::from_fn;

use cuvet_ir::matrix::MatrixOp;
use cuvet_ir::{ShuffleMode, WARP_SIZE, Warp, WarpOp, lanes_of};
use smallvec::SmallVec;

use super::lanewise::first;
use crate::lanes::{Mask, Registers, Simd, Source};
use crate::state::Step;

impl Registers<'_> {
    /// Carries out `op` among the `members` of each warp.
    pub(super) fn collective(&mut self, op: WarpOp, inputs: &[u32], step: &Step, members: Mask) {
        match op {
            WarpOp::Sync => {}
            WarpOp::Ballot | WarpOp::All | WarpOp::Any => {
                let votes = self.slots[inputs[0] as usize].non_zero(&members, self.layout);
                self.put_per_warp(
                    step.dst[0],
                    from_fn(|warp| match op {
                        WarpOp::Ballot => votes.0[warp],
                        WarpOp::All => (votes.0[warp] == members.0[warp]).into(),
                        _ => (votes.0[warp] != 0).into(),
                    }),
                );
            }
            WarpOp::First => {
                let first = |warp: usize| warp * WARP_SIZE + members.0[warp].trailing_zeros() as usize % WARP_SIZE;
                self.put_per_warp(step.dst[0], from_fn(|warp| self.lane(inputs[0], first(warp))));
            }
            WarpOp::Shuffle(mode) if members == members.whole_warps() => self.shuffle(mode, inputs, step),
            _ => self.collective_in_teams(op, inputs, step, [members].into_iter()),
        }
    }

    /// Carries out `op` apart for each team's lanes in each warp.
    pub(super) fn collective_in_teams(
        &mut self,
        op: WarpOp,
        inputs: &[u32],
        step: &Step,
        teams: impl Iterator<Item = Mask>,
    ) {
        inputs.iter().for_each(|&input| self.expand(input));
        let mut outputs: SmallVec<[Warp; 4]> = smallvec::smallvec![[0; WARP_SIZE]; step.dst.len().max(2)];
        let sources: SmallVec<[Source; 16]> = inputs.iter().map(|&input| self.slots[input as usize].source()).collect();
        let uniform = sources.iter().filter(|source| matches!(source, Source::Uniform(_)));
        let broadcasts: SmallVec<[Warp; 4]> = uniform.map(|source| source.warp(0)).collect();
        for team in teams {
            for (warp, members) in team.warps() {
                let (mut values, mut broadcasts) = (SmallVec::<[&Warp; 16]>::new(), broadcasts.iter());
                for source in &sources {
                    values.push(match source {
                        Source::Row(row) => &row.0[warp],
                        Source::Uniform(_) => broadcasts.next().expect("each uniform source has one"),
                    });
                }
                match op {
                    WarpOp::Matrix(MatrixOp::Multiply(mma)) => self.layout.simd.run_or(
                        &mut outputs,
                        #[inline(always)]
                        |outputs, _| mma.evaluate(&values, outputs),
                        |outputs| op.evaluate(members, &values, outputs),
                    ),
                    _ => op.evaluate(members, &values, &mut outputs),
                }
                for (row, output) in self.scratch.results.iter_mut().zip(&outputs).take(step.dst.len()) {
                    if step.per_warp || members == u32::MAX {
                        row.0[warp] = *output;
                    } else {
                        lanes_of(members).for_each(|lane| row.0[warp][lane] = output[lane]);
                    }
                }
            }
        }
        drop(sources);
        self.commit_all(&step.dst);
    }

    /// For whole warps.
    fn shuffle(&mut self, mode: ShuffleMode, inputs: &[u32], step: &Step) {
        let (src, dst) = (&first::<3>(inputs), &[step.dst[0]]);
        let is_alike = src[1..].iter().all(|&slot| self.slot(slot).uniform().is_some());
        self.layout.simd.run(
            self,
            #[inline(always)]
            move |regs, simd| {
                let mut in_range = Mask::NONE;
                if is_alike {
                    let [operand, control] = [src[1], src[2]].map(|slot| regs.slot(slot).value().base);
                    let (pattern, found) = sources(simd, mode, |_| (operand, control));
                    in_range = Mask([found; _]);
                    regs.each_warp(
                        &[src[0]],
                        dst,
                        #[inline(always)]
                        |_, [values]| [simd.permute(values, &pattern)],
                    );
                } else {
                    regs.each_warp(
                        src,
                        dst,
                        #[inline(always)]
                        |warp, [values, operands, controls]| {
                            let (pattern, found) = sources(simd, mode, |lane| (operands[lane], controls[lane]));
                            in_range.0[warp] = found;
                            [simd.permute(values, &pattern)]
                        },
                    );
                }
                if let Some(&slot) = step.dst.get(1).filter(|_| step.last_result_read) {
                    regs.put_predicate(slot, in_range);
                }
            },
        );
    }
}

/// The lane that each lane reads, and the lanes for which that is the one they asked for. `inputs` gives a lane's operand
/// and control word.
#[inline(always)]
fn sources(simd: Simd, mode: ShuffleMode, inputs: impl Fn(usize) -> (u32, u32) + Copy) -> (Warp, u32) {
    #[inline(always)]
    fn in_mode(mode: ShuffleMode, inputs: impl Fn(usize) -> (u32, u32)) -> [Warp; 2] {
        let (mut pattern, mut in_range) = ([0; WARP_SIZE], [0; WARP_SIZE]);
        for lane in 0..WARP_SIZE {
            let (operand, control) = inputs(lane);
            let source = mode.source(lane as u32, operand, control);
            (pattern[lane], in_range[lane]) = (source.unwrap_or(lane as u32), source.is_some().into());
        }
        [pattern, in_range]
    }
    // With the mode a constant, the loop vectorises.
    let [pattern, in_range] = match mode {
        ShuffleMode::Up => in_mode(ShuffleMode::Up, inputs),
        ShuffleMode::Down => in_mode(ShuffleMode::Down, inputs),
        ShuffleMode::Butterfly => in_mode(ShuffleMode::Butterfly, inputs),
        ShuffleMode::Index => in_mode(ShuffleMode::Index, inputs),
    };
    (pattern, simd.other_than(0, &in_range))
}
