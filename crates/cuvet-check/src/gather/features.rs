//! Notes which branches each launch takes and how large the values that it moves are, as a fuzzer's coverage does.
//!
//! Past its budget, the source level runs the blocks that show a feature which it has not yet seen.

use cuvet_device::Launch;
use cuvet_engine::{CodePoint, InstrContext, Observer};
use cuvet_ir::address_map::RESERVED;
use cuvet_ir::{Function, Instr, Op, Space};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Feature {
    /// With whether it is taken.
    Branch(CodePoint, bool),
    /// A word that an access moves, with its magnitude.
    Data(CodePoint, u8, i8),
    /// A word of the arguments, with its magnitude.
    Argument(u32, i8),
}

/// The length of a small integer, or the leading bits of a float or a large one. It has the value's sign.
fn magnitude(value: i32) -> i8 {
    let size = value.unsigned_abs();
    let class = if size < 1 << 25 { 32 - size.leading_zeros() } else { 25 + (size >> 25) };
    class as i8 * value.signum() as i8
}

/// Each feature of a launch, with the first block that shows it.
#[derive(Default)]
pub(crate) struct Features(Mutex<FxHashMap<Feature, u64>>);

impl Features {
    pub(crate) fn new(launch: &Launch) -> Self {
        let mut found = FxHashMap::default();
        for (bytes, pair) in launch.parameters.chunks(8).zip(0..) {
            // Where an allocation lies says nothing of what the kernel does.
            if bytes.first_chunk().is_none_or(|&whole| !RESERVED.contains(&u64::from_le_bytes(whole))) {
                let words = bytes.as_chunks().0.iter().zip(2 * pair..);
                found.extend(words.map(|(&word, at)| (Feature::Argument(at, magnitude(i32::from_le_bytes(word))), 0)));
            }
        }
        Self(Mutex::new(found))
    }

    pub(super) fn take(&self) -> FxHashMap<Feature, u64> {
        std::mem::take(&mut *self.0.lock())
    }

    /// `feature` is given each of `numbers` that is new at the instruction's `word`. A host thread takes its blocks in
    /// order, so it has to report only the first that shows a feature.
    #[inline(always)]
    fn note(&self, cx: &InstrContext, word: u8, numbers: [i8; 2], feature: impl Fn(i8) -> Feature) {
        let CodePoint { function, index } = cx.point();
        let mut seen = cx.observer_state(FxHashMap::<u64, [u64; 4]>::default);
        let bits = seen.entry(u64::from(function.0) << 40 | u64::from(index) << 8 | u64::from(word)).or_default();
        for number in numbers {
            let (bits, bit) = (&mut bits[usize::from(number as u8 / 64)], 1 << (number as u8 % 64));
            if *bits & bit == 0 {
                *bits |= bit;
                self.report(feature(number), cx.thread(0).block);
            }
        }
    }

    #[cold]
    fn report(&self, feature: Feature, block: u64) {
        self.0.lock().entry(feature).and_modify(|first| *first = block.min(*first)).or_insert(block);
    }

    #[inline(always)]
    fn note_data(&self, cx: &InstrContext, word: usize, (least, greatest): (i32, i32)) {
        let magnitudes = [magnitude(least), magnitude(greatest)];
        self.note(cx, word as u8, magnitudes, |magnitude| Feature::Data(cx.point(), word as u8, magnitude));
    }
}

impl Observer for Features {
    fn watches(&self, function: &Function, instr: &Instr) -> bool {
        match &instr.op {
            Op::Load(access) | Op::Store(access) => matches!(access.space, Space::Global | Space::Generic),
            Op::Atomic(..) => true,
            // A loop's own branch goes both ways in every block, and is the hottest.
            Op::Jump(label) => {
                instr.guard.is_some() && function.code.get(label.0 as usize).is_none_or(|to| to.origin > instr.origin)
            }
            _ => false,
        }
    }

    fn watches_results(&self, instr: &Instr) -> bool {
        matches!(instr.op, Op::Load(_))
    }

    fn guard(&self, cx: &mut InstrContext<'_, '_>) {
        let taken = cx.guard_holds();
        let ways = [!taken.is_empty(), taken == cx.lanes()].map(i8::from);
        self.note(cx, u8::MAX, ways, |is_taken| Feature::Branch(cx.point(), is_taken == 1));
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let (Op::Store(access) | Op::Atomic(access, _)) = &cx.instr().op else { return };
        for word in access.space.address_words()..cx.instr().src.len() {
            let bounds = cx.source_bounds(word);
            self.note_data(cx, word, bounds);
        }
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        for word in 0..if matches!(cx.instr().op, Op::Load(_)) { cx.instr().dst.len() } else { 0 } {
            let bounds = cx.result_bounds(word);
            self.note_data(cx, word, bounds);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn magnitudes_tell_lengths_signs_and_exponents_apart() {
        assert_eq!([0, 1, 100, 120, -120, 90_000, i32::MAX, i32::MIN].map(magnitude), [0, 1, 7, 7, -7, 17, 88, -89]);
        assert_ne!(magnitude(1f32.to_bits() as i32), magnitude(1e4f32.to_bits() as i32));
    }
}
