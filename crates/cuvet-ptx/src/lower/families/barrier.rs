//! Fences, and the barriers of a warp, a block and a cluster.

use cuvet_ir::{BarrierKind, Op, Order, Proxy, Scope, Space, Src, WarpOp};

use crate::lower::context::Lowering;
use crate::lower::{Outcome, unknown};
use crate::syntax::Type;

pub(in crate::lower) fn fence(cx: &mut Lowering) -> Outcome {
    if cx.has("proxy") {
        if cx.has("tensormap::generic") {
            return super::tensor_map::fence(cx);
        }
        let proxy = cx.one_of(&[("alias", Proxy::Alias), ("async", Proxy::Async), ("async::generic", Proxy::Async)])?;
        let space = Some(cx.state_space().space()).filter(|&space| space != Space::Generic);
        cx.ir.effect(Op::ProxyFence(proxy, space), ());
        // Only `async::generic` has an order, and is an ordinary fence too.
        if !cx.has_modifier(&["acquire", "release"]) {
            return Ok(());
        }
    }
    let order = if cx.opcode == "membar" {
        Order::Sequential(cx.one_of(&[("cta", Scope::Block), ("gl", Scope::Device), ("sys", Scope::System)])?)
    } else {
        // These narrow what the fence orders; ordering more is allowed.
        cx.allow(&["mbarrier_init", "sync_restrict::shared::cta", "sync_restrict::shared::cluster"]);
        let Some(scope) = cx.scope() else { return unknown("no scope") };
        cx.ordering().unwrap_or(Order::AcquireRelease)(scope)
    };
    cx.ir.effect(Op::Fence(order), ());
    Ok(())
}

/// `[d,] barrier[, thread count][, predicate]`, or `member mask` for a warp.
pub(in crate::lower) fn barrier(cx: &mut Lowering) -> Outcome {
    cx.allow(&["aligned", "cta"]);
    if cx.has("warp") {
        cx.require("sync")?;
        let members = cx.word()?;
        cx.ir.effect(Op::SyncedWarp(WarpOp::Sync), members);
    } else if cx.has("cluster") {
        let (arrives, releases) = (cx.one_of(&[("arrive", true), ("wait", false)])?, !cx.has("relaxed"));
        cx.allow(&["release", "acquire"]);
        let op = if arrives { Op::ClusterArrive { releases } } else { Op::ClusterWait };
        cx.ir.effect(op, ());
    } else if cx.has("red") {
        let kind = cx.one_of(&[("popc", BarrierKind::Count), ("and", BarrierKind::All), ("or", BarrierKind::Any)])?;
        let ty = cx.type_where(|ty| ty == if kind == BarrierKind::Count { Type::U32 } else { Type::PREDICATE })?;
        let (d, barrier) = (cx.take()?, cx.word()?);
        let (threads, predicate) = (if cx.operands.len() > 1 { cx.word()? } else { Src::ZERO }, cx.predicate()?);
        let result = cx.ir.results(Op::Barrier(kind), 1, (barrier, threads, predicate));
        cx.write(d, ty, result[0])?;
    } else {
        let kind = cx.one_of(&[("sync", BarrierKind::Sync), ("arrive", BarrierKind::Arrive)])?;
        let (barrier, threads) = (cx.word()?, cx.word_or(0)?);
        cx.ir.effect(Op::Barrier(kind), (barrier, threads));
    }
    Ok(())
}
