//! Branches, and the ways in which a thread stops.

use cuvet_ir::{GridDependency, Op};

use crate::lower::Outcome;
use crate::lower::context::Lowering;
use crate::lower::operands::rejected;
use crate::lower::scopes::Meaning;
use crate::syntax::Operand;

impl<'a> Lowering<'a> {
    pub(super) fn name(&mut self) -> Outcome<&'a str> {
        match self.take()? {
            Operand::Name(name) => Ok(name),
            other => rejected(other),
        }
    }
}

/// `label`
pub(in crate::lower) fn bra(cx: &mut Lowering) -> Outcome {
    cx.allow(&["uni"]);
    let name = cx.name()?;
    cx.jump(cx.target(name)?);
    Ok(())
}

/// `index, list of labels`
pub(in crate::lower) fn brx(cx: &mut Lowering) -> Outcome {
    cx.require("idx")?;
    cx.allow(&["uni"]);
    let (index, list) = (cx.word()?, cx.name()?);
    let Some(Meaning::BranchTargets(labels)) = cx.scopes.find(list, cx.statement) else {
        return rejected(&Operand::Name(list));
    };
    let cases = (0..).zip(labels).map(|(key, label)| Ok((key, cx.target(label)?))).collect::<Outcome<_>>()?;
    cx.ir.effect(Op::Switch(cases), index);
    Ok(())
}

pub(in crate::lower) fn ret(cx: &mut Lowering) -> Outcome {
    cx.allow(&["uni"]);
    cx.leave();
    Ok(())
}

/// With no debugger attached, a breakpoint is a trap.
pub(in crate::lower) fn stop(cx: &mut Lowering) -> Outcome {
    cx.ir.effect(if cx.opcode == "exit" { Op::Exit } else { Op::Trap }, ());
    Ok(())
}

/// `nanoseconds`
pub(in crate::lower) fn nanosleep(cx: &mut Lowering) -> Outcome {
    cx.require("u32")?;
    cx.word()?;
    cx.ir.effect(Op::Sleep, ());
    Ok(())
}

pub(in crate::lower) fn grid_dependency(cx: &mut Lowering) -> Outcome {
    let step = match cx.has("wait") {
        true => GridDependency::Wait,
        false => cx.require("launch_dependents").map(|_| GridDependency::Trigger)?,
    };
    cx.ir.effect(Op::GridDependency(step), ());
    Ok(())
}

/// `number`: counts an event for a profiler.
pub(in crate::lower) fn pmevent(cx: &mut Lowering) -> Outcome {
    cx.allow(&["mask"]);
    cx.word().map(drop)
}
