//! Tells which loads are meant to see another thread's write at any time.
//!
//! This is a forward slice from each load, within one function. It goes by what the value is used for.

use std::ops::Range;

use cuvet_ir::pure::{AtomicOp, BitOp, IntOp, LongOp};
use cuvet_ir::{Function, Instr, Op, Order, Program, Pure, Src, Update};

use crate::log::access_of;
use crate::provenance::Plan;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    Data,
    /// A `volatile` load of a flag, in code that waits for one.
    Spin,
    /// A `volatile` load that only decides a branch.
    Peek,
    /// A look at a value before an atomic settles the matter, as at the start of a compare-and-swap loop.
    PreAtomic,
    /// A look that decides something which the atomic after it does not test again.
    Check,
}

/// Where a loaded value goes.
#[derive(Default)]
struct Uses {
    decides_branch: bool,
    /// A branch that repeats the load.
    decides_loop: bool,
    is_stored: bool,
    is_compared_by_swap: bool,
    /// It was not followed to its end.
    goes_far: bool,
    /// The instructions that run only for some of its values.
    controlled: Vec<Range<usize>>,
}

pub(crate) fn assign(program: &Program, plan: &mut Plan) {
    for (function, facts) in program.functions.iter().zip(plan) {
        let atomics: Vec<usize> =
            (0..function.code.len()).filter(|&index| matches!(function.code[index].op, Op::Atomic(..))).collect();
        let is_candidate = |instr: &Instr| matches!(instr.op, Op::Load(access) if access.order == Order::Volatile || access.order.acquires() || !atomics.is_empty());
        let candidates: Vec<usize> =
            (0..function.code.len()).filter(|&index| is_candidate(&function.code[index])).collect();
        if candidates.is_empty() {
            continue;
        }
        let flow = Flow::new(function);
        let loads: Vec<(usize, Uses)> = candidates.into_iter().map(|index| (index, flow.uses(index))).collect();
        let is_volatile =
            |index: usize| matches!(function.code[index].op, Op::Load(access) if access.order == Order::Volatile);
        // An optimiser may peel a loop's first poll.
        let waits = loads.iter().any(|(index, uses)| is_volatile(*index) && uses.decides_loop);
        for (index, uses) in loads {
            let update =
                |atomic: usize| if let Op::Atomic(_, update) = &function.code[atomic].op { Some(update) } else { None };
            let is_settling = |atomic: &usize| update(*atomic).is_some_and(settles);
            let is_same = |atomic: &usize| *atomic > index && facts[*atomic].source == facts[index].source;
            let is_controlled = |atomic: &usize| uses.controlled.iter().any(|range| range.contains(atomic));
            let (same, others): (Vec<usize>, Vec<usize>) = atomics.iter().copied().partition(is_same);
            let is_tested_again =
                same.iter().any(|&atomic| facts[atomic].is_heeded && flow.uses(atomic).decides_branch);
            let is_settled = same.iter().any(is_settling);
            // A count that hangs on the look is made once for each thread that got past it.
            let counts = |atomics: &[usize]| atomics.iter().any(|atomic| is_controlled(atomic) && !is_settling(atomic));
            let has_its_address =
                |&atomic: &usize| address_of(&function.code[atomic]) == address_of(&function.code[index]);
            let own: Vec<usize> = same.iter().copied().filter(has_its_address).collect();
            facts[index].is_ignored =
                !(uses.decides_branch || uses.is_stored || uses.is_compared_by_swap || uses.goes_far);
            facts[index].role = match uses {
                Uses { decides_branch: true, .. } if is_volatile(index) && waits => Role::Spin,
                Uses { decides_branch: true, is_stored: false, .. } if is_volatile(index) => {
                    if (counts(&own) || is_settled && counts(&others)) && !is_tested_again {
                        Role::Check
                    } else {
                        Role::Peek
                    }
                }
                Uses { is_compared_by_swap: true, .. } => Role::PreAtomic,
                Uses { decides_branch: true, is_stored: false, .. } if is_tested_again => Role::PreAtomic,
                Uses { decides_branch: true, is_stored: false, .. } if is_settled => {
                    if counts(&others) {
                        Role::Check
                    } else {
                        Role::PreAtomic
                    }
                }
                _ => Role::Data,
            };
        }
    }
}

fn address_of(instr: &Instr) -> Option<(Src, i32)> {
    Some((instr.src[0], access_of(&instr.op)?.0.offset))
}

struct Flow<'a> {
    function: &'a Function,
    /// The instructions that read each register.
    readers: Vec<Vec<usize>>,
    /// The first and last instruction of each loop.
    loops: Vec<(usize, usize)>,
}

impl<'a> Flow<'a> {
    fn new(function: &'a Function) -> Self {
        let (mut readers, mut loops) = (vec![Vec::new(); function.register_count as usize], Vec::new());
        for (index, instr) in function.code.iter().enumerate() {
            instr.reads().for_each(|reg| readers[reg.0 as usize].push(index));
            loops.extend(
                instr.op.targets().map(|label| (label.0 as usize, index)).filter(|(first, last)| first <= last),
            );
        }
        Flow { function, readers, loops }
    }

    fn uses(&self, load: usize) -> Uses {
        /// A value that has come this far is no flag.
        const FURTHEST: usize = 256;
        let code = &self.function.code;
        let innermost = self
            .loops
            .iter()
            .filter(|(first, last)| (*first..=*last).contains(&load))
            .min_by_key(|(first, last)| last - first);
        let (mut uses, mut reached, mut next) = (Uses::default(), code[load].dst.to_vec(), 0);
        while let Some(&reg) = reached.get(next).filter(|_| next < FURTHEST) {
            next += 1;
            for &index in &self.readers[reg.0 as usize] {
                let instr = &code[index];
                match &instr.op {
                    Op::Pure(_) | Op::Warp(_) | Op::SyncedWarp(_) | Op::Barrier(_) => {
                        reached.extend(instr.dst.iter().filter(|reg| !reached.contains(reg)).collect::<Vec<_>>());
                    }
                    _ if instr.guard.is_some_and(|guard| guard.reg == reg) => {
                        uses.decides_branch = true;
                        let end = instr.op.targets().next().map_or(index + 1, |label| label.0 as usize);
                        uses.controlled
                            .push(index..if matches!(instr.op, Op::Return | Op::Exit) { code.len() } else { end });
                        uses.decides_loop |= innermost.is_some_and(|&(first, last)| {
                            let leaves = |target: usize| target <= load || target > last;
                            (first..=last).contains(&index)
                                && (instr.op.targets().all(|label| leaves(label.0 as usize)) || index + 1 == last)
                        });
                    }
                    Op::Atomic(_, update) if is_swap(update.global) => uses.is_compared_by_swap = true,
                    _ => uses.is_stored = true,
                }
            }
        }
        Uses { goes_far: next == FURTHEST, ..uses }
    }
}

fn is_swap(op: Pure) -> bool {
    matches!(op, Pure::Atomic(AtomicOp::CompareSwap | AtomicOp::CompareSwapLong | AtomicOp::CompareSwapQuad))
}

/// Whether the atomic comes out right whatever an earlier look at its word has seen.
pub(crate) fn settles(update: &Update) -> bool {
    is_swap(update.global)
        || crate::initcheck::is_exchange(update)
        || matches!(
            update.global,
            Pure::Int(IntOp::MinSigned | IntOp::MinUnsigned | IntOp::MaxSigned | IntOp::MaxUnsigned)
                | Pure::Long(LongOp::Min(_) | LongOp::Max(_))
                | Pure::Bit(BitOp::And | BitOp::Or)
        )
}
