//! Loads and stores, including those of a call's parameters, which are kept in registers.

use cuvet_ir::pure::BitOp;
use cuvet_ir::{Access, Op, Order, Proxy, Reg, Scope, Space, Src};

use super::mbarrier;
use crate::lower::context::Lowering;
use crate::lower::frame::Home;
use crate::lower::operands::{Words, rejected};
use crate::lower::place::{Named, split_address};
use crate::lower::scopes::Meaning;
use crate::lower::{Outcome, unknown};
use crate::syntax::{StateSpace, Type};

const CACHE_OPERATORS: &[&str] = &["ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc"];

const SCOPES: &[(&str, Scope)] =
    &[("cta", Scope::Block), ("cluster", Scope::Cluster), ("gpu", Scope::Device), ("sys", Scope::System)];

pub(super) type Ordering = fn(Scope) -> Order;

impl Lowering<'_> {
    pub(super) fn scope(&mut self) -> Option<Scope> {
        self.choice(SCOPES)
    }

    pub(super) fn ordering(&mut self) -> Option<Ordering> {
        let orderings: [(&str, Ordering); 5] = [
            ("relaxed", Order::Relaxed),
            ("acquire", Order::Acquire),
            ("release", Order::Release),
            ("acq_rel", Order::AcquireRelease),
            ("sc", Order::Sequential),
        ];
        self.choice(&orderings)
    }

    /// Takes the modifiers that steer caches, and the policy that `.L2::cache_hint` adds as a last operand.
    pub(super) fn cache_hints(&mut self) -> Outcome {
        self.allow(CACHE_OPERATORS);
        if self.has("L2::cache_hint") {
            let Some(policy) = self.operands.split_off_last() else { return unknown("too few operands") };
            self.value_of(policy, Type::B64)?;
        }
        while self.modifier(|name| (name.starts_with("L1::") || name.starts_with("L2::")).then_some(())).is_some() {}
        Ok(())
    }

    fn access_order(&mut self) -> Outcome<Order> {
        self.allow(&["weak", "mmio"]);
        match self.ordering() {
            Some(ordering) => self.scope().map_or_else(|| unknown("no scope"), |scope| Ok(ordering(scope))),
            None => Ok(if self.has("volatile") { Order::Volatile } else { Order::Weak }),
        }
    }

    /// Takes the element type and vector length, and gives them with the bytes that they take up.
    pub(super) fn data_type(&mut self) -> Outcome<(Type, usize, u32)> {
        let (length, ty) = (self.vector_length(), self.type_where(|ty| ty.bits >= 8)?);
        let bytes = ty.bytes() * length as u32;
        if bytes > 32 { unknown("this size") } else { Ok((ty, length, bytes)) }
    }

    /// If the next operand is `bytes` of a parameter in registers, takes it: the first register, and the bit in it.
    fn parameter_in_registers(&mut self, bytes: u32) -> Outcome<Option<(Reg, u32)>> {
        let Some((Some(name), offset)) = self.operands.first().and_then(split_address) else { return Ok(None) };
        let Some(Meaning::Local(local, number)) = self.scopes.find(name, self.statement) else { return Ok(None) };
        let declaration = self.scopes.locals[local].declaration;
        if declaration.space != StateSpace::Param || !matches!(self.frame.homes[local], Home::Registers | Home::Pieces)
        {
            return Ok(None);
        }
        let (operand, offset) = (self.take()?, offset as u64);
        let fits = offset.saturating_add(bytes.into()) <= declaration.size().next_multiple_of(4);
        if !fits || offset % u64::from(bytes.min(4)) != 0 {
            return rejected(operand);
        }
        Ok(Some((self.first_register(local, number).plus(offset as u32 / 4), 8 * (offset as u32 % 4))))
    }
}

/// `d, [address]`
pub(in crate::lower) fn load(cx: &mut Lowering) -> Outcome {
    let proxy = if cx.has("nc") { Proxy::NonCoherent } else { Proxy::Generic };
    let bypasses_l1 = cx.has("cg") | cx.has("cv");
    cx.cache_hints()?;
    let (named, order, (ty, length, bytes), d) = (cx.state_space(), cx.access_order()?, cx.data_type()?, cx.take()?);
    let data: Words = match cx.parameter_in_registers(bytes)? {
        Some((first, start)) => {
            (0..bytes.div_ceil(4)).map(|word| cx.field(first.plus(word).into(), start, 8 * bytes.min(4))).collect()
        }
        None => {
            let place = cx.place(named)?;
            let access = Access { proxy, bypasses_l1, ..place.access(bytes, order) };
            cx.ir.results(Op::Load(access), access.data_words(), &place.base[..])
        }
    };
    cx.write_packed(d, ty, length, &data)
}

/// `[address], data`
pub(in crate::lower) fn store(cx: &mut Lowering) -> Outcome {
    if cx.has("async") {
        return store_async(cx);
    }
    cx.cache_hints()?;
    let (named, order, (ty, length, bytes)) = (cx.state_space(), cx.access_order()?, cx.data_type()?);
    if let Some((first, start)) = cx.parameter_in_registers(bytes)? {
        let operand = cx.take()?;
        let mut data = cx.read_packed(operand, ty, length)?;
        if bytes < 4 {
            let others = cx.ir.value(BitOp::And, (first, !(((1 << (8 * bytes)) - 1) << start)));
            let piece = cx.ir.value(BitOp::ShiftLeft, (data[0], start));
            data[0] = cx.ir.value(BitOp::Or, (others, piece));
        }
        cx.writes.extend((0..).map(|word| first.plus(word)).zip(data));
        return Ok(());
    }
    let (place, operand) = (cx.place(named)?, cx.take()?);
    if named == Named::Constant || place.space == Space::Param {
        return unknown("a read-only state space");
    }
    let data = cx.read_packed(operand, ty, length)?;
    cx.ir.effect(Op::Store(place.access(bytes, order)), (&place.base[..], &data[..]));
    Ok(())
}

/// `[address], data, [mbarrier]`
fn store_async(cx: &mut Lowering) -> Outcome {
    cx.require("mbarrier::complete_tx::bytes")?;
    cx.allow(&["weak", "cluster"]);
    let (named, (ty, length, bytes)) = (cx.state_space(), cx.data_type()?);
    let (place, operand, barrier) = (cx.place(named)?, cx.take()?, cx.place(named)?);
    let data = cx.read_packed(operand, ty, length)?;
    cx.ir.effect(Op::Store(place.access(bytes, Order::Weak)), (&place.base[..], &data[..]));
    mbarrier::complete_bytes(cx, &barrier, Src::Imm(bytes));
    Ok(())
}

/// `[address][, size]`. After `discard` the contents are unspecified, so keeping them is right too.
pub(in crate::lower) fn cache_hint(cx: &mut Lowering) -> Outcome {
    cx.allow(&["L1", "L2", "tensormap"]);
    cx.cache_hints()?;
    let named = cx.state_space();
    cx.place(named)?;
    cx.word_or(0).map(drop)
}

/// `policy, ...`: a policy only steers caches, so any value will do.
pub(in crate::lower) fn createpolicy(cx: &mut Lowering) -> Outcome {
    cx.allow(&["fractional", "range", "cvt", "global", "L2", "b64"]);
    cx.cache_hints()?;
    let policy = cx.take()?;
    cx.operands = &[];
    cx.write(policy, Type::B64, Src::pair(0))
}
