//! One handler for every pure operation: scalar if it can be, else affine, else a loop over the lanes.

use std::array::from_fn;

use cuvet_ir::pure::Visitor;
use cuvet_ir::{Pure, WARP_SIZE, Warp};

use crate::lanes::{Registers, Row, Shortcut, Source, WARPS, shortcut};
use crate::prepare::Step;

pub(crate) trait Lanewise: Send + Sync {
    fn run(&self, regs: &mut Registers<'_>, step: &Step);
}

pub(crate) fn lanewise(op: Pure) -> Box<dyn Lanewise> {
    op.accept(Build(op))
}

struct Build(Pure);

impl Visitor for Build {
    type Output = Box<dyn Lanewise>;

    fn visit<const N: usize, const M: usize>(
        self,
        meaning: impl Fn([u32; N]) -> [u32; M] + Copy + Send + Sync + 'static,
    ) -> Self::Output {
        Box::new(Handler::<_, N, M> { shortcut: shortcut(self.0), meaning })
    }
}

struct Handler<F, const N: usize, const M: usize> {
    shortcut: Option<Shortcut>,
    meaning: F,
}

impl<F, const N: usize, const M: usize> Lanewise for Handler<F, N, M>
where
    F: Fn([u32; N]) -> [u32; M] + Copy + Send + Sync,
{
    fn run(&self, regs: &mut Registers<'_>, step: &Step) {
        let (src, dst) = (first::<N>(&step.src), first::<M>(&step.dst));
        if let Some(inputs) = scalars(regs, src) {
            return put_scalars(regs, dst, (self.meaning)(inputs));
        }
        if self.shortcut.is_some_and(|shortcut| shortcut(regs, src, dst)) {
            return;
        }
        let meaning = self.meaning;
        let Operands { inputs, outputs, lanes, simd } = operands::<N, M>(regs, src);
        simd.run(
            outputs,
            &mut (),
            #[inline(always)]
            |outputs, ()| {
                // One check here spares one for each warp.
                assert!(inputs.iter().all(|input| !input.is_empty()));
                for warp in (0..WARPS).filter(|&warp| lanes[warp] != 0) {
                    let inputs: [&Warp; N] = from_fn(|word| &inputs[word][warp.min(inputs[word].len() - 1)]);
                    // Computed apart from the rows, so that the compiler sees that no store changes an input.
                    let mut results = [[0; WARP_SIZE]; M];
                    for lane in 0..WARP_SIZE {
                        let result = meaning(from_fn(|word| inputs[word][lane]));
                        (0..M).for_each(|word| results[word][lane] = result[word]);
                    }
                    (0..M).for_each(|word| outputs[word].0[warp] = results[word]);
                }
            },
        );
        commit(regs, dst);
    }
}

#[inline(always)]
fn first<const N: usize>(slots: &[u32]) -> &[u32; N] {
    slots.first_chunk().expect("an instruction has its operation's operands")
}

/// The inputs, if they are the same in every lane that executes.
#[inline(always)]
fn scalars<const N: usize>(regs: &Registers<'_>, src: &[u32; N]) -> Option<[u32; N]> {
    let mut inputs = [0; N];
    for (input, &slot) in inputs.iter_mut().zip(src) {
        *input = regs.scalar(slot)?;
    }
    Some(inputs)
}

#[inline(always)]
fn put_scalars<const M: usize>(regs: &mut Registers<'_>, dst: &[u32; M], values: [u32; M]) {
    dst.iter().zip(values).for_each(|(&slot, value)| regs.put_uniform(slot, value));
}

#[inline(never)]
fn commit<const M: usize>(regs: &mut Registers<'_>, dst: &[u32; M]) {
    regs.commit_all(dst);
}

struct Operands<'a, const N: usize, const M: usize> {
    /// Each has a warp for each of the group's, or one that stands for all.
    inputs: [&'a [Warp]; N],
    outputs: &'a mut [Box<Row>; M],
    lanes: &'a [u32; WARPS],
    simd: crate::Simd,
}

#[inline(never)]
fn operands<'a, const N: usize, const M: usize>(regs: &'a mut Registers<'_>, src: &[u32; N]) -> Operands<'a, N, M> {
    src.iter().for_each(|&slot| regs.expand(slot));
    let (slots, scratch, simd) = (&*regs.slots, &mut *regs.scratch, regs.layout.simd);
    let mut inputs: [&[Warp]; N] = [&[]; N];
    for ((input, &slot), room) in inputs.iter_mut().zip(src).zip(&mut scratch.broadcasts) {
        *input = match slots[slot as usize].source() {
            Source::Row(row) => &row.0[..],
            Source::Uniform(value) => room.of(value, simd),
        };
    }
    let outputs = scratch.results.first_chunk_mut().expect("the scratch has room for any instruction's results");
    Operands { inputs, outputs, lanes: &regs.lanes.0, simd }
}
