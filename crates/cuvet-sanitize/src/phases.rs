//! Accesses to shared memory that cannot race, because between their barriers there are only others like them.

use cuvet_ir::{BarrierKind, Function, Op, Space, Src};
use cuvet_report::Limits;

use crate::log::access_of;
use crate::provenance::Facts;

const READS: u8 = 1;
const UPDATES: u8 = 2;
const ANYTHING: u8 = 4;

/// For the kernel's own function.
pub(crate) fn mark_quiet(kernel: &Function, facts: &mut [Facts], limits: &Limits) {
    let is_barrier = |index: usize| {
        let instr = &kernel.code[index];
        matches!(instr.op, Op::Barrier(kind) if kind != BarrierKind::Arrive)
            && instr.guard.is_none()
            && instr.src[1] == Src::ZERO
    };
    let kind = |index: usize| match (&kernel.code[index].op, access_of(&kernel.code[index].op)) {
        (Op::Call(_), _) => ANYTHING,
        (op, Some((access, _))) if matches!(access.space, Space::Shared | Space::Generic) => match op {
            Op::Load(_) => READS,
            Op::Atomic(..) => UPDATES,
            _ => ANYTHING,
        },
        _ => 0,
    };
    let starts: Vec<usize> = [0]
        .into_iter()
        .chain((0..kernel.code.len()).filter(|&index| is_barrier(index)).map(|index| index + 1))
        .collect();
    if (starts.len() * kernel.code.len()) as u64 > limits.phase_search {
        return;
    }
    let mut company = vec![0; kernel.code.len()];
    for start in starts {
        let (mut seen, mut pending) = (vec![false; kernel.code.len()], vec![start]);
        while let Some(index) = pending.pop() {
            let Some(instr) =
                kernel.code.get(index).filter(|_| !std::mem::replace(&mut seen[index], true) && !is_barrier(index))
            else {
                continue;
            };
            pending.extend(instr.successors(index as u32).map(|next| next as usize));
        }
        let phase = || (0..kernel.code.len()).filter(|&index| seen[index]);
        let kinds = phase().fold(0, |kinds, index| kinds | kind(index));
        phase().for_each(|index| company[index] |= kinds);
    }
    facts.iter_mut().zip(company).for_each(|(facts, company)| facts.is_quiet = company == READS || company == UPDATES);
}
