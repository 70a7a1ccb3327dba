//! Removes what inlining and promotion leave behind: constants in registers, copies, dead code and needless jumps.
//!
//! Jumps are not threaded, since the order of the code decides where diverged threads meet again.

use cuvet_ir::{Guard, Instr, Label, Op, Reg, Space, Src};

use super::body::{Body, MOVE};
use super::values::Values;

pub(super) fn optimize(body: &mut Body, values: &Values, may_be_unwritten: &[bool]) {
    fold_constants(body, values);
    remove_dead(body, |_| false);
    while shorten_jumps(body) {}
    coalesce(body);
    propagate_copies(body, may_be_unwritten);
    remove_dead(body, |_| false);
}

/// It drops the markers too, but for those at which the filter has to forget a frame.
fn fold_constants(body: &mut Body, values: &Values) {
    let with_frames = body.calls.iter().enumerate().filter(|&(call, _)| values.has_variables_in_memory(call));
    let entries: Vec<u32> = with_frames.map(|(_, call)| call.entry).collect();
    body.rewrite(|out, _, mut instr| {
        let holds = instr.guard.and_then(|guard| Some((values.constant(guard.reg)? != 0) != guard.negated));
        if holds == Some(false) || matches!(instr.op, Op::Hook(_)) && entries.binary_search(&instr.origin).is_err() {
            return;
        }
        instr.guard = instr.guard.filter(|_| holds.is_none());
        instr
            .src
            .iter_mut()
            .for_each(|src| *src = src.reg().and_then(|reg| values.constant(reg)).map_or(*src, Src::Imm));
        out.code.push(instr);
    });
}

/// Drops the instructions whose results lead to no effect, and to none that `must_stay`.
pub(super) fn remove_dead(body: &mut Body, must_stay: fn(&Instr) -> bool) {
    let has_effect = |instr: &Instr| match instr.op {
        Op::Pure(_) => false,
        Op::Load(access) => access.space != Space::Param || instr.src[0].reg().is_some(),
        _ => true,
    };
    let mut writers = body.mentions(|instr| instr.dst.iter().copied());
    let mut is_live: Vec<bool> = body.code.iter().map(|instr| has_effect(instr) || must_stay(instr)).collect();
    let mut pending: Vec<usize> = (0..is_live.len()).filter(|&index| is_live[index]).collect();
    while let Some(index) = pending.pop() {
        let needed = body.code[index].reads().flat_map(|reg| std::mem::take(&mut writers[reg.0 as usize]));
        pending.extend(needed.map(|at| at as usize).filter(|&at| !std::mem::replace(&mut is_live[at], true)));
    }
    body.rewrite(|out, index, instr| out.code.extend(is_live[index].then_some(instr)));
}

/// Drops unreachable code and jumps to the next instruction, and turns a jump over a jump or a trap into its guard.
/// False if there was nothing to do.
fn shorten_jumps(body: &mut Body) -> bool {
    let (is_target, length, mut is_reachable) = (body.targets(), body.code.len(), true);
    let mut last_kept = 0;
    body.rewrite(|out, index, mut instr| {
        let to_next = Op::Jump(Label(index as u32 + 1));
        is_reachable |= is_target[index];
        if !is_reachable || instr.op == to_next {
            return;
        }
        let follows_last = std::mem::replace(&mut last_kept, index) + 1 == index && !is_target[index];
        if follows_last && instr.guard.is_none() && matches!(instr.op, Op::Jump(_) | Op::Trap) {
            let skip = out.code.pop_if(|last| last.op == to_next && last.guard.is_some());
            instr.guard = skip.and_then(|skip| skip.guard).map(|guard| Guard { negated: !guard.negated, ..guard });
        }
        is_reachable = instr.guard.is_some() || !instr.op.never_falls_through();
        out.code.push(instr);
    });
    body.code.len() < length
}

/// Lets an instruction write the register to which the next one only copies its result.
fn coalesce(body: &mut Body) {
    let (is_target, readers) = (body.targets(), body.mentions(|instr| instr.reads()));
    body.rewrite(|out, index, instr| {
        if let Some((to, from)) = copy_of(&instr).filter(|&(_, from)| readers[from.0 as usize].len() == 1)
            && let Some(last) = out.code.last_mut().filter(|last| last.guard.is_none() && !is_target[index])
            && matches!(last.op, Op::Pure(_) | Op::Load(_))
            && !last.dst.contains(&to)
            && let Some(result) = last.dst.iter_mut().find(|result| **result == from)
        {
            return *result = to;
        }
        out.code.push(instr);
    });
}

/// The destination and the source, if all lanes copy one register to another.
fn copy_of(instr: &Instr) -> Option<(Reg, Reg)> {
    Some((*instr.dst.first()?, instr.src.first()?.reg()?)).filter(|_| instr.op == MOVE && instr.guard.is_none())
}

/// A copy holds up to the next label. Between two registers that are in single-assignment form it holds everywhere.
fn propagate_copies(body: &mut Body, may_be_unwritten: &[bool]) {
    let (is_target, writers) = (body.targets(), body.mentions(|instr| instr.dst.iter().copied()));
    let is_single =
        |reg: Reg| writers[reg.0 as usize].len() == 1 && may_be_unwritten.get(reg.0 as usize) == Some(&false);
    // For each register, the index of its latest write, and what that copied.
    let mut latest: Vec<(usize, Option<Reg>)> = vec![(0, None); writers.len()];
    let mut label = 0;
    for (index, instr) in body.code.iter_mut().enumerate() {
        label = if is_target[index] { index } else { label };
        let original = |reg: Reg| {
            let (at, from) = latest[reg.0 as usize];
            let holds =
                |&from: &Reg| at >= label && latest[from.0 as usize].0 < at || is_single(reg) && is_single(from);
            from.filter(holds).unwrap_or(reg)
        };
        instr.src.iter_mut().for_each(|src| *src = src.reg().map_or(*src, |reg| original(reg).into()));
        instr.guard.iter_mut().for_each(|guard| guard.reg = original(guard.reg));
        let from = copy_of(instr).map(|(_, from)| from);
        instr.dst.iter().for_each(|reg| latest[reg.0 as usize] = (index, from));
    }
}
