//! The operations that have a rule for affine values or for predicates, which spares the loop over the lanes.

use std::marker::PhantomData;

use cuvet_ir::Pure;
use cuvet_ir::pure::{BitOp, IntOp, LongOp};

use super::StepContext;
use super::lanewise::{self, Lanewise, first};
use crate::lanes::{Affine, Form, Mask, Registers, propagate};
use crate::state::{Handler, Step, Then};

/// An operation as a type, so that each gets code of its own.
trait Known: Send + Sync + 'static {
    const OP: Pure;
}

struct Linear<K, const N: usize, const M: usize> {
    src: [u32; N],
    dst: [u32; M],
    otherwise: Box<dyn Lanewise>,
    op: PhantomData<K>,
}

impl<K: Known, const N: usize, const M: usize> Handler for Linear<K, N, M> {
    fn run(&self, cx: &mut StepContext<'_, '_>, step: &Step) -> Then {
        let regs = &mut cx.regs;
        let form = regs.form_of(&self.src);
        if form.is_affine() && form != Form::UNIFORM {
            // Most often only the first varies, and knowing that leaves little of the rule.
            let is_done = match regs.form_of(&self.src[1..]) {
                Form::UNIFORM => self.follow_rule::<true>(regs),
                _ => self.follow_rule::<false>(regs),
            };
            if is_done {
                return Then::Next;
            }
        } else if form.is_in_mask()
            && let Some(holding) = self.of_predicates(regs)
        {
            regs.put_predicate(self.dst[0], holding);
            return Then::Next;
        }
        if form == Form::UNIFORM || regs.executing.only.is_some() {
            return self.otherwise.run(cx, step);
        }
        if let Pure::Long(op @ (LongOp::Add | LongOp::MulAddWideSigned | LongOp::MulAddWideUnsigned)) = K::OP
            && super::wide::add_to_base(regs, op, &self.src, &self.dst)
        {
            return Then::Next;
        }
        self.otherwise.run_on_rows(regs)
    }
}

impl<K: Known, const N: usize, const M: usize> Linear<K, N, M> {
    #[inline(always)]
    fn follow_rule<const ONLY_FIRST_VARIES: bool>(&self, regs: &mut Registers<'_>) -> bool {
        let input = |word: usize| match self.src.get(word).map(|&slot| regs.slot(slot).value()) {
            Some(value) if ONLY_FIRST_VARIES && word > 0 => Affine::uniform(value.base),
            value => value.unwrap_or_default(),
        };
        let inputs = [input(0), input(1), input(2), input(3)];
        let Some([low, high]) = propagate(K::OP, &inputs, regs.layout) else { return false };
        regs.put(self.dst[0], low);
        if let Some(&slot) = self.dst.get(1) {
            regs.put_uniform(slot, high.base);
        }
        true
    }

    #[inline(always)]
    fn of_predicates(&self, regs: &Registers<'_>) -> Option<Mask> {
        let input = |word: usize| regs.slot(*self.src.get(word)?).predicate();
        match K::OP {
            Pure::Bit(BitOp::And) => Some(input(0)? & input(1)?),
            Pure::Bit(BitOp::Or) => Some(input(0)? | input(1)?),
            Pure::Bit(BitOp::Xor) | Pure::Int(IntOp::NotEqual) => {
                input(0).zip(input(1)).map(|(a, b)| (a - b) | (b - a))
            }
            Pure::Int(IntOp::Select) => Some(input(0)? & input(1)? | (input(2)? - input(0)?)),
            _ => None,
        }
    }
}

macro_rules! linear {
    ($($variant:ident($family:ident): $($name:ident $sources:literal $results:literal),+;)+) => {
        #[cfg(test)]
        const OPERATIONS: &[Pure] = &[$($(Pure::$variant($family::$name),)+)+];

        pub(super) fn handler(op: Pure, step: &Step) -> Option<Box<dyn Handler>> {
            match op {
                $($(Pure::$variant($family::$name) => {
                    struct This;
                    impl Known for This {
                        const OP: Pure = Pure::$variant($family::$name);
                    }
                    debug_assert_eq!(op.arity(), ($sources, $results));
                    let (src, dst, otherwise) = (first(&step.src), first(&step.dst), lanewise::handler(op, step));
                    Some(Box::new(Linear::<This, $sources, $results> { src, dst, otherwise, op: PhantomData }))
                })+)+
                _ => None,
            }
        }
    };
}

// Each with its numbers of source and result words.
linear! {
    Int(IntOp): Select 3 1, Add 2 1, Add3 3 1, Sub 2 1, Mul 2 1, MulAdd 3 1, ShiftAdd 3 1, AddCarryOut 2 2, AddCarry 3 2,
        Equal 2 1, NotEqual 2 1, LessSigned 2 1, LessUnsigned 2 1, AtMostSigned 2 1, AtMostUnsigned 2 1,
        MinSigned 2 1, MinUnsigned 2 1, MaxSigned 2 1, MaxUnsigned 2 1;
    Bit(BitOp): ShiftLeft 2 1, ShiftRightSigned 2 1, ShiftRightUnsigned 2 1, FunnelLeft 3 1, Xor 2 1, Or 2 1, And 2 1;
    Long(LongOp): Add 4 2, Sub 4 2, Mul 4 2, ShiftLeft 3 2, MulAddWideSigned 4 2, MulAddWideUnsigned 4 2, LessSigned 4 1,
        LessUnsigned 4 1, AtMostSigned 4 1, AtMostUnsigned 4 1;
}

#[cfg(test)]
mod tests {
    use cuvet_ir::Dim3;
    use proptest::prelude::*;

    use super::*;
    use crate::lanes::{Layout, Simd};

    fn word() -> impl Strategy<Value = u32> {
        let near = |centre: u32| (0..600u32).prop_map(move |step| centre.wrapping_add(step).wrapping_sub(300));
        prop_oneof![
            0..34u32,
            near(0),
            near(1 << 31),
            Just(u32::MAX),
            Just(0xfff),
            (1..32u32, 0..9).prop_map(|(bits, at)| bits << at),
            any::<u32>()
        ]
    }

    fn value() -> impl Strategy<Value = Affine> {
        let stride =
            || prop_oneof![4 => (-2..9i32, 0..3u32).prop_map(|(by, shift)| (by as u32) << (5 * shift)), 1 => word()];
        let varying = (word(), [stride(), stride(), stride()]).prop_map(|(base, stride)| Affine { base, stride });
        prop_oneof![word().prop_map(Affine::uniform), varying]
    }

    #[test]
    fn an_index_that_is_made_of_a_lane_and_a_warp_stays_affine() {
        let layout = Layout::new(Dim3::new(128, 1, 1), 0..128, Simd::widest());
        let apply = |op: Pure, a, b| propagate(op, &[a, b, Affine::default(), Affine::default()], &layout).unwrap()[0];
        let thread = layout.thread_id(cuvet_ir::Axis::X);
        let warp = apply(BitOp::ShiftRightSigned.into(), thread, Affine::uniform(5));
        let start = apply(IntOp::Mul.into(), warp, Affine::uniform(768));
        let index = apply(BitOp::Or.into(), start, apply(BitOp::And.into(), thread, Affine::uniform(31)));
        assert_eq!(apply(BitOp::Or.into(), index, Affine::uniform(160)), Affine { base: 160, stride: [1, 768, 0] });
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(10_000))]

        #[test]
        fn every_rule_agrees_with_its_operation(inputs in [value(), value(), value(), value()]) {
            let shapes = [(Dim3::new(5, 4, 3), 12..50), (Dim3::new(352, 1, 1), 256..352)];
            let layouts = shapes.map(|(block, threads)| Layout::new(block, threads, Simd::widest()));
            for (&op, layout) in OPERATIONS.iter().flat_map(|op| layouts.iter().map(move |layout| (op, layout))) {
                let Some(results) = propagate(op, &inputs, layout) else { continue };
                prop_assert!(op.arity().1 == 1 || results[1].constant().is_some());
                for lane in layout.present.iter() {
                    let mut meant = [0; 2];
                    op.evaluate(&inputs.map(|input| input.at(lane, layout)), &mut meant);
                    let count = op.arity().1;
                    prop_assert_eq!(&results.map(|result| result.at(lane, layout))[..count], &meant[..count], "{:?}", op);
                }
            }
        }
    }
}
