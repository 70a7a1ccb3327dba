//! Tells which loads and atomics of a word stand for an 8- or 16-bit atomic within it.
//!
//! A GPU has few narrow atomics, so compilers, libcu++ and programs update the enclosing word and leave its other bytes
//! as they are. That word may pass the end of the object, and its other bytes may be another thread's.

use cuvet_engine::InstrContext;
use cuvet_ir::pure::{AtomicOp, BitOp, IntOp, LongOp};
use cuvet_ir::{Function, Instr, Op, Order, Program, Pure, Src};

use crate::log::access_of;
use crate::provenance::Plan;
use crate::roles::Role;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Enclosing {
    #[default]
    No,
    /// It is part of a compare-and-swap loop that merges bytes, or what would tell lies in another function.
    Maybe,
    /// Its address was rounded down to a word.
    Rounded,
}

pub(crate) fn is_word_swap(op: &Op) -> bool {
    matches!(op, Op::Atomic(access, update) if access.bytes == 4 && update.global == AtomicOp::CompareSwap.into())
}

fn masks_with(instr: &Instr, masks: [u32; 2]) -> bool {
    instr.op == Op::Pure(BitOp::And.into())
        && instr.src.iter().any(|src| src.imm().is_some_and(|imm| masks.contains(&imm)))
}

/// For each register, whether it may hold the result of a `source`, after moves and the sums that make an address.
/// Unless it `adds_registers`, only constants may be added.
fn derived(function: &Function, adds_registers: bool, is_source: impl Fn(&Instr) -> bool) -> impl Fn(Src) -> bool {
    let mut holds = vec![false; function.register_count as usize];
    for instr in &function.code {
        let passes_on = match instr.op {
            Op::Pure(Pure::Int(IntOp::Add) | Pure::Long(LongOp::Add)) => {
                adds_registers || instr.src[instr.src.len() / 2].imm().is_some()
            }
            _ => instr.op == Op::Pure(IntOp::Move.into()),
        };
        let is_derived = is_source(instr) || passes_on && instr.reads().any(|reg| holds[reg.0 as usize]);
        instr.dst.iter().take(1).for_each(|reg| holds[reg.0 as usize] |= is_derived);
    }
    move |src| src.reg().is_some_and(|reg| holds[reg.0 as usize])
}

/// Whether an instruction is `address & ~3` or `address - (address & 3)`, or the same for a half.
fn rounding(function: &Function) -> impl Fn(&Instr) -> bool {
    let is_low_bits = derived(function, false, |instr| masks_with(instr, [2, 3]));
    move |instr| match instr.op {
        Op::Pure(Pure::Int(IntOp::Sub)) => is_low_bits(instr.src[1]),
        Op::Pure(Pure::Long(LongOp::Sub)) => is_low_bits(instr.src[2]),
        _ => masks_with(instr, [!2, !3]),
    }
}

/// The loads must have their roles.
pub(crate) fn assign(program: &Program, plan: &mut Plan) {
    let is_strong_word =
        |op: &Op| access_of(op).is_some_and(|(access, _)| access.bytes == 4 && access.order != Order::Weak);
    if !program.uses(is_strong_word) {
        return;
    }
    let rounds = program.functions.iter().any(|function| function.code.iter().any(rounding(function)));
    let swaps_in_callee = program.functions[1..].iter().flat_map(|one| &one.code).any(|instr| is_word_swap(&instr.op));
    for (number, (function, facts)) in program.functions.iter().zip(plan).enumerate() {
        // An index that is rounded before the base is added may be that of any word in an array.
        let [is_rounded, has_rounded_part] = [false, true].map(|adds| derived(function, adds, rounding(function)));
        // Unoptimised code takes the address through the stack, or hands it to a function that makes a strong load.
        let masks = function.code.iter().any(|instr| masks_with(instr, [2, 3]) || masks_with(instr, [!2, !3]));
        let may_start_loop = |is_strong: bool| swaps_in_callee && number > 0 && (masks || is_strong && rounds);
        let is_merged = derived(function, true, |instr| {
            use BitOp::{Insert, Lookup, Or, Permute, Xor};
            matches!(instr.op, Op::Pure(Pure::Bit(Or | Xor | Lookup(_) | Permute | Insert) | Pure::Int(IntOp::Select)))
        });
        for (instr, facts) in function.code.iter().zip(facts) {
            let Some((access, _)) = access_of(&instr.op).filter(|(access, _)| access.bytes == 4) else { continue };
            let (is_strong, is_load) = (access.order != Order::Weak, matches!(instr.op, Op::Load(_)));
            let is_part = access.order.scope().is_some() || facts.role == Role::PreAtomic;
            facts.enclosing = match instr.op {
                Op::Store(_) => Enclosing::No,
                _ if is_rounded(instr.src[0]) && (is_part || swaps_in_callee) => Enclosing::Rounded,
                _ if is_load && may_start_loop(is_strong) => Enclosing::Rounded,
                _ if is_load && (facts.role == Role::PreAtomic || swaps_in_callee) => Enclosing::Maybe,
                _ if is_word_swap(&instr.op) && (number > 0 || is_merged(instr.src[instr.src.len() - 1])) => {
                    Enclosing::Maybe
                }
                _ if is_part && has_rounded_part(instr.src[0]) => Enclosing::Maybe,
                _ if is_strong && number > 0 && rounds => Enclosing::Maybe,
                _ => Enclosing::No,
            };
        }
    }
}

impl Enclosing {
    /// A bit for each byte of the word that a lane's access only carries along.
    pub(crate) fn bystanders(self, cx: &InstrContext, lane: usize) -> u32 {
        let instr = cx.instr();
        let operand = |back: usize| cx.source(instr.src.len() - back, lane);
        let changed = match (self, &instr.op) {
            (Enclosing::No, _) => return 0,
            (_, op) if is_word_swap(op) => operand(2) ^ operand(1),
            (Enclosing::Maybe, _) => return 0,
            (_, Op::Atomic(_, update)) => match update.global {
                Pure::Bit(BitOp::And) => !operand(1),
                Pure::Bit(BitOp::Or | BitOp::Xor) | Pure::Int(IntOp::Add) => operand(1),
                _ => return 0,
            },
            _ => 0,
        };
        // A swap that changes nothing may still be a poll of the whole word.
        let is_poll = changed == 0 && self == Enclosing::Maybe;
        (0..4).filter(|byte| !is_poll && changed >> (8 * byte) & 0xff == 0).fold(0, |bytes, byte| bytes | 1 << byte)
    }
}
