//! What a pure operation makes of unwritten bits and of pointers.

use cuvet_engine::Mask;
use cuvet_ir::pure::{BitOp, ConvertOp, HalfOp, IntOp, LongOp, MAX_WORDS};
use cuvet_ir::{InstrClass, Pure};
use smallvec::SmallVec;

use super::{CLEAN, History, Meta, Parts, Step};
use crate::provenance::{Pointer, keeps_low_bits, transfer};

type Metas = SmallVec<[Meta; 4]>;

/// The sources whose bits an operation only moves or masks, as a bit for each.
fn moved_sources(op: Pure) -> u32 {
    use BitOp as B;
    match op {
        Pure::Int(IntOp::Move) => 1,
        Pure::Int(IntOp::Select) => 0b110,
        // PTX has it only where narrow values are packed into a word.
        Pure::Int(IntOp::ShiftAdd) => 0b101,
        Pure::Bit(B::And | B::Or | B::Xor | B::Lookup(_)) => 0b111,
        Pure::Bit(
            B::ShiftLeft
            | B::ShiftRightUnsigned
            | B::ShiftRightSigned
            | B::SignExtend
            | B::ZeroExtend
            | B::Extract(_)
            | B::Reverse,
        ) => 1,
        Pure::Bit(B::FunnelLeft | B::FunnelRight | B::Permute | B::ExtractLong(_) | B::Insert) => 0b11,
        Pure::Long(LongOp::ShiftLeft | LongOp::ShiftRightUnsigned | LongOp::ShiftRightSigned) => 0b11,
        Pure::Bit(B::InsertLong) => 0b1111,
        _ => 0,
    }
}

/// Whether the result of an operation on unwritten bits is an idiom's, which does not depend on them in the end.
fn is_harmless(op: Pure, metas: &[Meta]) -> bool {
    match (op, metas[0].history) {
        (Pure::Int(IntOp::Equal | IntOp::NotEqual), _) => metas.iter().any(|meta| meta.history == History::Swapped),
        // A mask's last word is counted whole, and the bits past its end are then taken off again.
        (Pure::Bit(BitOp::CountOnes), History::Mask(updates)) => {
            let unwritten = metas[0].uninitialized;
            updates.are_both() && !metas[0].is_computed && unwritten.leading_ones() == unwritten.count_ones()
        }
        _ => false,
    }
}

/// The bits of each result that arithmetic on these sources leaves unwritten.
fn spoilt_bits(op: Pure, metas: &[Meta]) -> u32 {
    let any = metas.iter().fold(0, |any, meta| any | meta.uninitialized);
    match op {
        // A carry goes only upward.
        Pure::Int(IntOp::Add | IntOp::Add3 | IntOp::Sub | IntOp::Mul | IntOp::MulAdd) => any | any.wrapping_neg(),
        Pure::Half(HalfOp::Compare(..)) => u32::MAX,
        Pure::Half(_) => [0xffff, 0xffff_0000].into_iter().filter(|half| any & half != 0).sum(),
        // A pair is converted a half at a time, and then packed.
        Pure::Convert(ConvertOp::Reformat(_, to, _) | ConvertOp::FloatToFloat(_, to, _)) if to.bits() <= 16 => {
            u32::MAX >> (32 - to.bits())
        }
        _ => u32::MAX,
    }
}

/// The result bits that change with the unwritten bits of the sources, found by trying them.
fn affected_bits(op: Pure, values: &[u32], metas: &[Meta]) -> [u32; 2] {
    let with = |pattern: &dyn Fn(usize) -> u32| {
        let inputs: [u32; MAX_WORDS] = std::array::from_fn(|word| {
            metas.get(word).map_or(0, |meta| values[word] & !meta.uninitialized | pattern(word) & meta.uninitialized)
        });
        let mut outputs = [0; MAX_WORDS];
        op.evaluate(&inputs, &mut outputs);
        outputs
    };
    let zeros = with(&|_| 0);
    let alone = (0..metas.len())
        .filter(|&word| metas[word].uninitialized != 0)
        .map(|one| with(&|word| if word == one { u32::MAX } else { 0 }));
    alone
        .chain([with(&|_| u32::MAX)])
        .fold([0; 2], |bits, outputs| std::array::from_fn(|word| bits[word] | outputs[word] ^ zeros[word]))
}

impl Step<'_, '_, '_, '_> {
    #[inline]
    pub(super) fn compute(&mut self, op: Pure) {
        let (instr, lanes) = (self.cx.instr(), self.cx.lanes());
        if instr.src.iter().all(|&src| self.common(src) == Some(CLEAN)) {
            for &reg in &instr.dst {
                let meta =
                    self.address_taken(reg).map_or(CLEAN, |object| Meta { pointer: Pointer::To(object), ..CLEAN });
                self.write(reg, lanes, meta);
            }
            return;
        }
        let common: Option<Metas> = instr.src.iter().map(|&src| self.common(src)).collect();
        let is_choice = op == IntOp::Select.into();
        if let Some(metas) = common.filter(|metas| !is_choice && metas.iter().all(|meta| meta.uninitialized == 0)) {
            return self.spread_pointer(op, lanes, &metas);
        }
        self.launch.summaries.discard();
        let mut teams: Vec<(Mask, Metas)> = vec![(lanes, Metas::new())];
        if is_choice {
            let chosen = self.cx.non_zero(0);
            teams = [chosen, lanes - chosen]
                .into_iter()
                .filter(|lanes| !lanes.is_empty())
                .map(|lanes| (lanes, Metas::new()))
                .collect();
        }
        for &src in &instr.src {
            let parts: Parts = self.read(src, lanes);
            let split = |(lanes, metas): &(Mask, Metas)| {
                let within =
                    parts.iter().map(|&(part, meta)| (part & *lanes, meta)).filter(|(lanes, _)| !lanes.is_empty());
                within.map(|(lanes, meta)| (lanes, metas.iter().copied().chain([meta]).collect())).collect::<Vec<_>>()
            };
            teams = teams.iter().flat_map(split).collect();
        }
        for (lanes, metas) in teams {
            match metas.iter().find(|meta| meta.uninitialized != 0) {
                Some(&first) => self.spread_uninitialized(op, lanes, &metas, first),
                None => self.spread_pointer(op, lanes, &metas),
            }
        }
    }

    fn spread_pointer(&mut self, op: Pure, lanes: Mask, metas: &[Meta]) {
        let instr = self.cx.instr();
        let pointer = match op {
            Pure::Int(IntOp::Select) => metas[if self.cx.source(0, lanes.first()) != 0 { 1 } else { 2 }].pointer,
            _ if keeps_low_bits(instr) => Pointer::No,
            _ => match transfer(op, |word| metas[word].pointer) {
                Pointer::To(object) => Pointer::To(self.variable_in_frame(object)),
                _ => Pointer::No,
            },
        };
        for (word, &reg) in instr.dst.iter().enumerate() {
            self.write(reg, lanes, if word == 0 { Meta { pointer, ..CLEAN } } else { CLEAN });
        }
    }

    fn spread_uninitialized(&mut self, op: Pure, lanes: Mask, metas: &[Meta], first: Meta) {
        let instr = self.cx.instr();
        let class = self.function.attributes_of(instr).class;
        let is_shift = class == InstrClass::WideMultiply && instr.src[1].imm().is_some_and(u32::is_power_of_two);
        // Packing and unpacking take arithmetic, and are still only copies.
        let moved = if is_shift || class == InstrClass::Copy { u32::MAX } else { moved_sources(op) };
        let only_moves = metas.iter().enumerate().all(|(word, meta)| meta.uninitialized == 0 || moved >> word & 1 == 1);
        if is_harmless(op, metas) {
            return instr.dst.iter().for_each(|&reg| self.write(reg, lanes, CLEAN));
        }
        if !only_moves {
            for &reg in &instr.dst {
                let is_predicate = self
                    .function
                    .variable_of(reg)
                    .is_some_and(|variable| variable.kind == cuvet_ir::ValueKind::Predicate);
                self.write(
                    reg,
                    lanes,
                    Meta {
                        uninitialized: if is_predicate { 1 } else { spoilt_bits(op, metas) },
                        is_computed: true,
                        pointer: Pointer::No,
                        ..first
                    },
                );
            }
            return;
        }
        let is_computed = metas.iter().any(|meta| meta.uninitialized != 0 && meta.is_computed);
        let matters =
            |word: &usize| metas[*word].uninitialized == 0 && !matches!(op, Pure::Int(IntOp::Select | IntOp::Move));
        let is_alike = (0..metas.len()).filter(matters).all(|word| self.cx.uniform_source(word).is_some());
        let cx = &*self.cx;
        let bits = |lane: usize| {
            affected_bits(
                op,
                &(0..metas.len()).map(|word| cx.source(word, lane)).collect::<SmallVec<[u32; 4]>>(),
                metas,
            )
        };
        let results: Vec<([u32; 2], Mask)> = if is_alike {
            vec![(bits(lanes.first()), lanes)]
        } else {
            lanes.iter().map(|lane| (bits(lane), Mask::only(lane))).collect()
        };
        for (bits, lanes) in results {
            for (&reg, uninitialized) in instr.dst.iter().zip(bits) {
                self.write(
                    reg,
                    lanes,
                    if uninitialized == 0 {
                        CLEAN
                    } else {
                        Meta { uninitialized, is_computed, pointer: Pointer::No, ..first }
                    },
                );
            }
        }
    }
}
