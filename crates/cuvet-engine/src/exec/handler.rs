//! Each instruction is compiled to a small object that runs it. This picks the most specific one.

use cuvet_ir::pure::IntOp;
use cuvet_ir::{BarrierKind, Label, Op, Pure, WarpOp};

use super::{Done, StepContext, access, lanewise, linear};
use crate::lanes::Executing;
use crate::state::{Action, BARRIERS, Handler, Step, Then};

/// Picks the handler for the instruction at `pc`.
pub(crate) fn handler(step: &Step, pc: u32) -> Box<dyn Handler> {
    let plain: Box<dyn Handler> = match step.action {
        Action::Nothing => return Box::new(Nothing),
        Action::Pure(Pure::Int(IntOp::Move)) => Box::new(Move { from: step.src[0], to: step.dst[0] }),
        Action::Pure(op) => linear::handler(op, step).unwrap_or_else(|| lanewise::handler(op, step)),
        Action::Load(access) | Action::Store(access) if let Some(direct) = access::direct(access, step, pc) => direct,
        Action::Control(Op::Jump(Label(target))) => Box::new(Jump { target, is_back_edge: target <= pc }),
        Action::Control(Op::SyncedWarp(op)) => Box::new(Synced(op)),
        Action::Control(Op::Barrier(BarrierKind::Sync)) => Box::new(Barrier),
        _ => Box::new(General),
    };
    if step.guard.is_none() && !step.per_warp { plain } else { Box::new(ForSome(plain)) }
}

impl StepContext<'_, '_> {
    #[inline(always)]
    pub(super) fn then(&mut self, done: Done) -> Then {
        let Err(trap) = done else { return Then::Next };
        self.trap = Some(trap);
        Then::Fail
    }
}

pub(crate) struct Nothing;

impl Handler for Nothing {
    fn run(&self, _: &mut StepContext<'_, '_>, _: &Step) -> Then {
        Then::Next
    }
}

struct Move {
    from: u32,
    to: u32,
}

impl Handler for Move {
    fn run(&self, cx: &mut StepContext<'_, '_>, _: &Step) -> Then {
        cx.regs.put_slot(self.to, self.from);
        Then::Next
    }
}

struct Jump {
    target: u32,
    is_back_edge: bool,
}

impl Handler for Jump {
    fn run(&self, cx: &mut StepContext<'_, '_>, _: &Step) -> Then {
        if !self.is_back_edge || cx.threads.watchdog.passes_back_edge() { Then::Jump(self.target) } else { Then::Leave }
    }
}

/// A warp operation, which needs no waiting if it is among whole warps.
struct Synced(WarpOp);

impl Handler for Synced {
    fn run(&self, cx: &mut StepContext<'_, '_>, step: &Step) -> Then {
        let (lanes, [members, inputs @ ..]) = (cx.regs.lanes(), &step.src[..]) else { return Then::Leave };
        if cx.regs.slot(*members).uniform() != Some(u32::MAX) || lanes != lanes.whole_warps() {
            return Then::Leave;
        }
        cx.regs.collective(self.0, inputs, step, lanes);
        Then::Next
    }
}

/// A barrier, which needs no waiting if the whole block is at it.
struct Barrier;

impl Handler for Barrier {
    fn run(&self, cx: &mut StepContext<'_, '_>, step: &Step) -> Then {
        let operand = |word: usize| cx.regs.slot(step.src[word]).uniform();
        let is_for_all = operand(0).is_some_and(|barrier| barrier < BARRIERS) && operand(1) == Some(0);
        if is_for_all && cx.is_whole_block && cx.regs.lanes() == cx.threads.live { Then::Next } else { Then::Leave }
    }
}

struct General;

impl Handler for General {
    fn run(&self, cx: &mut StepContext<'_, '_>, step: &Step) -> Then {
        let done = match &step.action {
            Action::Load(access) => cx.load(access, step),
            Action::Store(access) => cx.store(access, step),
            Action::Atomic(access, update) => cx.atomic(access, update, step),
            Action::System(call) => cx.system(*call, step),
            Action::Texture(op) => cx.texture(*op, step),
            Action::Bulk(copy) => cx.bulk_copy(*copy, step),
            Action::WarpgroupMma(mma) => cx.warpgroup_product(*mma, step),
            Action::Control(_) => return Then::Leave,
            _ => return infallible(cx, step),
        };
        cx.then(done)
    }
}

#[inline(always)]
fn infallible(cx: &mut StepContext<'_, '_>, step: &Step) -> Then {
    match step.action {
        Action::Parameter(start) => {
            let words = cx.env.run.launch.parameters.get(start..).unwrap_or_default();
            for (index, &slot) in step.dst.iter().enumerate() {
                cx.regs.put_uniform(slot, access::first_word(words.get(4 * index..).unwrap_or_default()));
            }
        }
        Action::Copy => step.dst.iter().zip(&step.src).for_each(|(&to, &from)| cx.regs.put_slot(to, from)),
        Action::Special(special) => cx.special(special, step.dst[0], cx.regs.lanes()),
        Action::Warp(op) => cx.regs.collective(op, &step.src, step, cx.regs.lanes()),
        Action::Fence => std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst),
        Action::Sleep => cx.threads.watchdog.polled(0),
        _ => {}
    }
    Then::Next
}

/// An instruction with a guard, or one that writes whole warps.
struct ForSome(Box<dyn Handler>);

impl Handler for ForSome {
    fn run(&self, cx: &mut StepContext<'_, '_>, step: &Step) -> Then {
        let holds = step.guard.map_or(Some(true), |(slot, negated)| Some((cx.regs.scalar(slot)? != 0) != negated));
        match holds {
            Some(false) => Then::Next,
            Some(true) if !step.per_warp || cx.regs.lanes() == cx.regs.layout.present => self.0.run(cx, step),
            _ => self.run_narrowed(cx, step),
        }
    }
}

impl ForSome {
    #[inline(never)]
    fn run_narrowed(&self, cx: &mut StepContext<'_, '_>, step: &Step) -> Then {
        let all = cx.regs.executing;
        let some = step.executing(cx.regs.slots, &all.lanes, cx.regs.layout);
        match step.action {
            _ if some.is_empty() => return Then::Next,
            _ if some == all.lanes && !step.per_warp => return self.0.run(cx, step),
            Action::Control(_) => return Then::Leave,
            _ => {}
        }
        let written = if step.per_warp { some.whole_warps() & cx.regs.layout.present } else { some };
        cx.regs.executing = Executing { keeps_all: step.keeps_old && some != all.lanes, ..Executing::new(written) };
        let mut then = Then::Next;
        match step.action {
            Action::Special(special) => cx.special(special, step.dst[0], some),
            Action::Warp(op) => cx.regs.collective(op, &step.src, step, some),
            _ => then = self.0.run(cx, step),
        }
        cx.regs.executing = all;
        then
    }
}
