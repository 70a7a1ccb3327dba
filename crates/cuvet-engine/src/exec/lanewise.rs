//! One handler for every pure operation: scalar if it can be, else a loop over the lanes.

use std::array::from_fn;

use cuvet_ir::pure::{MAX_WORDS, Visitor};
use cuvet_ir::{Pure, WARP_SIZE, Warp};

use super::StepContext;
use crate::lanes::{Form, Mask, Registers};
use crate::state::{Handler, Step, Then};

pub(super) trait Lanewise: Handler {
    /// Runs over all lanes, without asking whether a scalar would do.
    fn run_on_rows(&self, regs: &mut Registers<'_>) -> Then;
}

pub(super) fn handler(op: Pure, step: &Step) -> Box<dyn Lanewise> {
    op.accept_specialized(Build(op, step))
}

struct Build<'a>(Pure, &'a Step);

impl Visitor for Build<'_> {
    type Output = Box<dyn Lanewise>;

    fn visit<const N: usize, const M: usize, const IS_TEST: bool>(
        self,
        meaning: impl Fn([u32; N]) -> [u32; M] + Copy + Send + Sync + 'static,
    ) -> Self::Output {
        let Build(op, step) = self;
        Box::new(Operation::<_, N, M, IS_TEST> { src: first(&step.src), dst: first(&step.dst), meaning, op })
    }
}

pub(super) fn first<const N: usize>(slots: &[u32]) -> [u32; N] {
    *slots.first_chunk().expect("an instruction has its operation's operands")
}

struct Operation<F, const N: usize, const M: usize, const IS_TEST: bool> {
    src: [u32; N],
    dst: [u32; M],
    meaning: F,
    op: Pure,
}

impl<F, const N: usize, const M: usize, const IS_TEST: bool> Handler for Operation<F, N, M, IS_TEST>
where
    F: Fn([u32; N]) -> [u32; M] + Copy + Send + Sync,
{
    fn run(&self, cx: &mut StepContext<'_, '_>, _: &Step) -> Then {
        let regs = &mut cx.regs;
        if regs.form_of(&self.src) == Form::UNIFORM || regs.executing.only.is_some() {
            return self.run_on_scalars(regs);
        }
        self.run_on_rows(regs)
    }
}

impl<F, const N: usize, const M: usize, const IS_TEST: bool> Operation<F, N, M, IS_TEST>
where
    F: Fn([u32; N]) -> [u32; M] + Copy + Send + Sync,
{
    #[inline(never)]
    fn run_on_scalars(&self, regs: &mut Registers<'_>) -> Then {
        let values = (self.meaning)(self.src.map(|slot| regs.scalar(slot).unwrap_or_default()));
        self.dst.iter().zip(values).for_each(|(&slot, value)| regs.put_uniform(slot, value));
        Then::Next
    }
}

#[inline(always)]
fn over_warp<const N: usize, const M: usize>(meaning: impl Fn([u32; N]) -> [u32; M], inputs: &[Warp; N]) -> [Warp; M] {
    let mut results = [[0; WARP_SIZE]; M];
    for lane in 0..WARP_SIZE {
        let result = meaning(from_fn(|word| inputs[word][lane]));
        (0..M).for_each(|word| results[word][lane] = result[word]);
    }
    results
}

impl<F, const N: usize, const M: usize, const IS_TEST: bool> Lanewise for Operation<F, N, M, IS_TEST>
where
    F: Fn([u32; N]) -> [u32; M] + Copy + Send + Sync,
{
    #[inline]
    fn run_on_rows(&self, regs: &mut Registers<'_>) -> Then {
        regs.layout.simd.run_or(
            regs,
            #[inline(always)]
            move |regs, simd| {
                let meaning = self.meaning;
                if const { IS_TEST } {
                    let mut holding = Mask::NONE;
                    regs.each_warp(
                        &self.src,
                        &[],
                        #[inline(always)]
                        |warp, inputs| {
                            holding.0[warp] = simd.other_than(0, &over_warp(meaning, inputs)[0]);
                            []
                        },
                    );
                    regs.put_predicate(self.dst[0], holding);
                } else {
                    regs.each_warp(
                        &self.src,
                        &self.dst,
                        #[inline(always)]
                        |_, inputs| over_warp(meaning, inputs),
                    );
                }
                Then::Next
            },
            |regs| lane_by_lane(regs, self.op, &self.src, &self.dst),
        )
    }
}

#[inline(never)]
fn lane_by_lane(regs: &mut Registers<'_>, op: Pure, src: &[u32], dst: &[u32]) -> Then {
    let (mut inputs, mut outputs) = ([0; MAX_WORDS], [0; MAX_WORDS]);
    for lane in regs.lanes().iter() {
        inputs.iter_mut().zip(src).for_each(|(input, &slot)| *input = regs.lane(slot, lane));
        op.evaluate(&inputs, &mut outputs);
        regs.scratch.results.iter_mut().zip(&outputs[..dst.len()]).for_each(|(row, &word)| row.set_lane(lane, word));
    }
    regs.commit_all(dst);
    Then::Next
}
