//! Instructions that wait for earlier ones or manage caches. Here each instruction completes before the next, and
//! there are no caches, so they change no value.

use cuvet_ir::{Op, Proxy, Space};

use crate::lower::Outcome;
use crate::lower::context::Lowering;
use crate::syntax::Kind;

pub(in crate::lower) fn nothing(_: &mut Lowering) -> Outcome {
    Ok(())
}

/// `[[address]]`: prefetches, invalidates, or discards data that the program has promised not to read.
pub(in crate::lower) fn cctl(cx: &mut Lowering) -> Outcome {
    cx.allow(&["E", "IVALL", "IV", "WB", "PF1", "PF2", "PML2", "RML2", "DML2"]);
    if matches!(cx.peek().map(|operand| operand.kind), Some(Kind::Memory(_))) {
        cx.take()?;
    }
    Ok(())
}

/// Orders ordinary accesses with those of the asynchronous units.
pub(in crate::lower) fn fence(cx: &mut Lowering) -> Outcome {
    cx.allow(&["VIEW", "ASYNC"]);
    let space = cx.choice(&[("S", Space::Shared), ("G", Space::Global)]);
    cx.ir.effect(Op::ProxyFence(Proxy::Async, space), ());
    Ok(())
}

/// `events`: counts them for a profiler.
pub(in crate::lower) fn pmtrig(cx: &mut Lowering) -> Outcome {
    cx.integer().map(drop)
}
