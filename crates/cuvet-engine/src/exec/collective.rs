//! Warp operations among lanes that are all at hand.

use std::array::from_fn;

use cuvet_ir::matrix::MatrixOp;
use cuvet_ir::{ShuffleMode, WARP_SIZE, Warp, WarpOp, lanes_of};
use smallvec::SmallVec;

use crate::lanes::{Mask, Registers, Source};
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
            WarpOp::Shuffle(mode) if self.shuffle_alike(mode, inputs, step, members) => {}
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

    /// The usual shuffle, in which every warp is whole and follows one pattern. False for any other.
    fn shuffle_alike(&mut self, mode: ShuffleMode, inputs: &[u32], step: &Step, members: Mask) -> bool {
        let (Some(operand), Some(control)) = (self.slot(inputs[1]).uniform(), self.slot(inputs[2]).uniform()) else {
            return false;
        };
        if members != members.whole_warps() {
            return false;
        }
        let (src, dst) = ([inputs[0]], [step.dst[0]]);
        self.layout.simd.run(
            self,
            #[inline(always)]
            move |regs, simd| {
                // With the mode a constant, the loop vectorises.
                let [pattern, in_range] = match mode {
                    ShuffleMode::Up => sources(ShuffleMode::Up, operand, control),
                    ShuffleMode::Down => sources(ShuffleMode::Down, operand, control),
                    ShuffleMode::Butterfly => sources(ShuffleMode::Butterfly, operand, control),
                    ShuffleMode::Index => sources(ShuffleMode::Index, operand, control),
                };
                regs.each_warp(
                    &src,
                    &dst,
                    #[inline(always)]
                    |_, [values]| [simd.permute(values, &pattern)],
                );
                if let Some(&slot) = step.dst.get(1).filter(|_| step.last_result_read) {
                    regs.put_predicate(slot, Mask([simd.other_than(0, &in_range); _]));
                }
            },
        );
        true
    }
}

/// The lane that each lane reads, and whether that is the one which it asked for.
#[inline(always)]
fn sources(mode: ShuffleMode, operand: u32, control: u32) -> [Warp; 2] {
    let (mut pattern, mut in_range) = ([0; WARP_SIZE], [0; WARP_SIZE]);
    for lane in 0..WARP_SIZE {
        let source = mode.source(lane as u32, operand, control);
        (pattern[lane], in_range[lane]) = (source.unwrap_or(lane as u32), source.is_some().into());
    }
    [pattern, in_range]
}
