//! Removes the moves and unused temporaries that lowering leaves. It never looks past one origin, so each PTX or
//! SASS instruction still does all that it did.

use crate::pure::IntOp;
use crate::{Function, Instr, Label, Op, Pure, Src};

pub(crate) fn tidy(function: &mut Function) {
    let temporary = function.temporaries();
    let code = &mut function.code;
    let mut reads = vec![0u32; temporary.len()];
    code.iter().flat_map(Instr::reads).for_each(|reg| reads[reg.0 as usize] += 1);
    let mut is_target = vec![false; code.len()];
    code.iter().flat_map(|instr| instr.op.targets()).for_each(|label| is_target[label.0 as usize] = true);

    let mut removed = vec![false; code.len()];
    for (index, instr) in code.iter().enumerate().rev() {
        let has_no_effect = matches!(instr.op, Op::Pure(op) if op.divisor_words() == 0);
        if has_no_effect && instr.dst.iter().all(|reg| temporary[reg.0 as usize] && reads[reg.0 as usize] == 0) {
            removed[index] = true;
            instr.reads().for_each(|reg| reads[reg.0 as usize] -= 1);
        }
    }
    for index in 0..code.len() {
        let (Op::Pure(Pure::Int(IntOp::Move)), &[Src::Reg(value)]) = (&code[index].op, &code[index].src[..]) else {
            continue;
        };
        if removed[index] || !temporary[value.0 as usize] || reads[value.0 as usize] != 1 {
            continue;
        }
        if let Some((producer, word)) = producer_that_can_write(code, index, &removed, &is_target) {
            code[producer].dst[word] = code[index].dst[0];
            removed[index] = true;
        }
    }
    drop_removed(code, &removed);
}

/// The instruction and result word that computes what `code[index]` moves, if it can write the destination itself.
fn producer_that_can_write(
    code: &[Instr],
    index: usize,
    removed: &[bool],
    is_target: &[bool],
) -> Option<(usize, usize)> {
    let copy = &code[index];
    let (dst, value) = (copy.dst[0], copy.src[0].reg()?);
    for earlier in (0..index).rev() {
        let instr = &code[earlier];
        if is_target[earlier + 1] || instr.origin != copy.origin {
            return None;
        }
        if removed[earlier] {
            continue;
        }
        if instr.dst.contains(&dst) {
            return None;
        }
        if let Some(word) = instr.dst.iter().position(|&reg| reg == value) {
            return (instr.guard == copy.guard && instr.per_warp == copy.per_warp).then_some((earlier, word));
        }
        if instr.op.ends_basic_block() || instr.reads().any(|reg| reg == dst) {
            return None;
        }
    }
    None
}

fn drop_removed(code: &mut Vec<Instr>, removed: &[bool]) {
    let mut kept = 0;
    let new_index: Vec<u32> = removed
        .iter()
        .map(|&gone| {
            kept += u32::from(!gone);
            kept - u32::from(!gone)
        })
        .collect();
    let mut gone = removed.iter();
    code.retain(|_| gone.next() == Some(&false));
    code.iter_mut().for_each(|instr| instr.op.retarget(|label| Label(new_index[label.0 as usize])));
}

#[cfg(test)]
mod tests {
    use crate::pure::IntOp;
    use crate::{Builder, Guard, Op, Reg, Src, ValueKind};

    fn builder() -> (Builder, Reg, Reg) {
        let mut builder = Builder::new("f");
        let [a, b] = ["a", "b"].map(|name| builder.variable(name, 1, ValueKind::Bits));
        (builder, a, b)
    }

    #[test]
    fn a_value_is_computed_straight_into_its_destination() {
        let (mut builder, a, b) = builder();
        builder.value(IntOp::Mul, (a, a));
        let sum = builder.value(IntOp::Add, (a, b));
        builder.assign(a, sum);
        let code = builder.finish().code;
        assert_eq!((&code[0].op, &code[0].dst[..]), (&Op::Pure(IntOp::Add.into()), &[a][..]));
        assert!(matches!(code[1].op, Op::Unsupported(_)));
    }

    #[test]
    fn a_swap_keeps_its_copy() {
        let (mut builder, a, b) = builder();
        builder.assign_all(&[a, b], (b, a));
        let code = builder.finish().code;
        assert_eq!(code[0].src[0], Src::Reg(a));
        assert_eq!((code[1].dst[0], code[2].dst[0], code[2].src[0]), (a, b, Src::Reg(code[0].dst[0])));
    }

    #[test]
    fn writing_the_guard_does_not_change_who_runs_the_rest() {
        let (mut builder, a, b) = builder();
        builder.set_guard(Some(Guard { reg: a, negated: false }));
        builder.assign_all(&[a, b], (0, 7));
        let code = builder.finish().code;
        assert_eq!(code[0].src[0], Src::Reg(a));
        assert_eq!(code[2].guard.map(|guard| guard.reg), Some(code[0].dst[0]));
    }
}
