//! Loads, stores and fences, and the addresses that all memory instructions use.

use cuvet_ir::address_map::{CLUSTER_RANK_SHIFT, LOCAL_WINDOW, SHARED_WINDOW};
use cuvet_ir::pure::{BitOp, IntOp, LongOp};
use cuvet_ir::{Access, Op, Order, Proxy, Scope, Sources, Space, Special, Src};

use crate::lower::algebra::{A, B};
use crate::lower::context::Lowering;
use crate::lower::operands::Words;
use crate::lower::{Outcome, unknown};
use crate::syntax::{Address, Kind};

/// They steer eviction and prefetching, or promise that the data is constant.
pub(super) const CACHE_HINTS: &[&str] = &[
    "EF", "EN", "EL", "LU", "EU", "NA", "LTC64B", "LTC128B", "LTC256B", "CONSTANT", "PRIVATE", "BYPASS", "EFL2",
    "ENL2", "ELL2",
];

const SCOPES: &[(&str, Scope)] = &[
    ("CTA", Scope::Block),
    ("SM", Scope::Block),
    ("GPU", Scope::Device),
    ("VC", Scope::Device),
    ("SYS", Scope::System),
];

/// An address, split as the IR takes it.
#[derive(Clone)]
pub(super) struct Place {
    pub(super) space: Space,
    pub(super) base: Words,
    pub(super) offset: i32,
}

impl Place {
    pub(super) fn access(&self, bytes: u8, order: Order) -> Access {
        Access { order, ..Access::new(self.space, bytes, self.offset) }
    }

    pub(super) fn plus(&self, bytes: i32) -> Self {
        Self { offset: self.offset.wrapping_add(bytes), ..self.clone() }
    }
}

fn offset_of(address: Address) -> Outcome<i32> {
    i32::try_from(address.offset).or_else(|_| unknown("an offset this large"))
}

impl<'a> Lowering<'a> {
    /// The registers' sum and the offset of a 32-bit address.
    pub(in crate::lower) fn short_address(&mut self, address: Address<'a>) -> Outcome<(Src, i32)> {
        let mut terms = [Src::ZERO.into(); 2];
        for (term, part) in terms.iter_mut().zip([address.general, address.uniform]) {
            let Some((register, suffix)) = part else { continue };
            let word = self.register(register, 0)?;
            *term = match suffix {
                "" => word,
                "X4" => self.ir.value(BitOp::ShiftLeft, (word, 2)),
                "X8" => self.ir.value(BitOp::ShiftLeft, (word, 3)),
                "X16" => self.ir.value(BitOp::ShiftLeft, (word, 4)),
                _ => return unknown(format!("an address with .{suffix}")),
            }
            .into();
        }
        Ok((self.sum(&terms), offset_of(address)?))
    }

    fn long_address(&mut self, address: Address<'a>) -> Outcome<Words> {
        match (address.general, address.uniform) {
            (Some((pair, "" | "64")), None) | (None, Some((pair, "" | "64"))) => {
                Ok((self.register(pair, 0)?, self.register(pair, 1)?).words())
            }
            (Some((index, "U32")), Some((base, "" | "64"))) => {
                let (index, base) = (self.register(index, 0)?, [self.register(base, 0)?, self.register(base, 1)?]);
                Ok(self.ir.pair(LongOp::Add, (base, index, 0)).words())
            }
            (Some((pair, "64")), Some((base, "" | "64"))) => {
                let [pair, base] = [pair, base].map(|first| Ok([self.register(first, 0)?, self.register(first, 1)?]));
                Ok(self.ir.pair(LongOp::Add, (pair?, base?)).words())
            }
            _ => unknown("this kind of address"),
        }
    }

    /// Takes the next operand as an address in `space`.
    pub(super) fn place(&mut self, space: Space) -> Outcome<Place> {
        let operand = self.take()?;
        let Kind::Memory(address) = operand.kind else { return operand.rejected() };
        let base = if space.address_words() == 2 {
            self.require("E")?;
            self.long_address(address)?
        } else {
            self.short_address(address)?.0.words()
        };
        Ok(Place { space, base, offset: offset_of(address)? })
    }

    /// The space that the opcode's last letter names.
    pub(super) fn space(&self) -> Space {
        match self.instruction.opcode {
            "LDG" | "STG" | "ATOMG" | "REDG" => Space::Global,
            "LDS" | "STS" | "ATOMS" => Space::Shared,
            "LDL" | "STL" => Space::Local,
            _ => Space::Generic,
        }
    }

    pub(super) fn order(&mut self) -> Outcome<Order> {
        self.allow(CACHE_HINTS);
        if self.has("STRONG") || self.has("MMIO") {
            return self.one_of(SCOPES).map(Order::Relaxed);
        }
        // sm_75 names a scope for weak accesses too.
        self.choice(SCOPES);
        Ok(Order::Weak)
    }

    /// The size in bytes, and whether it is signed.
    pub(super) fn size(&mut self) -> (u8, bool) {
        let sizes = [
            ("U8", (1, false)),
            ("S8", (1, true)),
            ("U16", (2, false)),
            ("S16", (2, true)),
            ("64", (8, false)),
            ("128", (16, false)),
        ];
        self.choice(&sizes).unwrap_or((4, false))
    }

    /// Whether a generic address is in the cluster's shared memory, and whether it is in local memory.
    pub(super) fn windows(&mut self, place: &Place) -> [Src; 2] {
        let [_, high] = self.whole_address(place);
        [SHARED_WINDOW, LOCAL_WINDOW].map(|window| self.ir.value(IntOp::Equal, (high, Src::pair(window)[1])))
    }

    pub(super) fn whole_address(&mut self, place: &Place) -> [Src; 2] {
        match place.offset {
            0 => [place.base[0], place.base[1]],
            offset => self.ir.pair(LongOp::Add, (&place.base[..], Src::pair(i64::from(offset) as u64))),
        }
    }
}

/// The two halves of an access of 256 bits.
fn halves(place: &Place, order: Order) -> [Access; 2] {
    [0, 16].map(|offset| place.plus(offset).access(16, order))
}

/// `d, [address]`. With `.256`, the upper half's destination comes first.
pub(in crate::lower) fn load(cx: &mut Lowering) -> Outcome {
    // A promise that all lanes read one address.
    cx.allow(&["U"]);
    let proxy = if cx.has("CONSTANT") { Proxy::NonCoherent } else { Proxy::Generic };
    if cx.has("256") {
        let (order, upper, lower, place) = (cx.order()?, cx.destination()?, cx.destination()?, cx.place(cx.space())?);
        return [lower, upper].into_iter().zip(halves(&place, order)).try_for_each(|(d, access)| {
            let data = cx.ir.results(Op::Load(Access { proxy, ..access }), access.data_words(), &place.base[..]);
            cx.write(d, &data[..])
        });
    }
    let ((bytes, signed), order, d, place) = (cx.size(), cx.order()?, cx.destination()?, cx.place(cx.space())?);
    let access = Access { signed, proxy, ..place.access(bytes, order) };
    let data = cx.ir.results(Op::Load(access), access.data_words(), &place.base[..]);
    cx.write(d, &data[..])
}

/// `[address], data`, and with `.256` the upper half.
pub(in crate::lower) fn store(cx: &mut Lowering) -> Outcome {
    let ((bytes, _), order, place) = (cx.size(), cx.order()?, cx.place(cx.space())?);
    let accesses: &[Access] = if cx.has("256") { &halves(&place, order) } else { &[place.access(bytes, order)] };
    for &access in accesses {
        let data = cx.words(access.data_words())?;
        cx.ir.effect(Op::Store(access), (&place.base[..], &data[..]));
    }
    Ok(())
}

/// `d, c[bank][address]`
pub(in crate::lower) fn ldc(cx: &mut Lowering) -> Outcome {
    let ((bytes, signed), d, operand) = (cx.size(), cx.destination()?, cx.take()?);
    let Kind::Constant { bank, address } = operand.kind else { return operand.rejected() };
    let data = cx.constant(bank, address, bytes, signed)?;
    cx.write(d, &data[..])
}

/// `p, RZ, [address]`: whether a generic address is global, local, or in the block's or cluster's shared memory.
pub(in crate::lower) fn qspc(cx: &mut Lowering) -> Outcome {
    let (p, d, place) = (cx.predicate_destination()?, cx.destination()?, cx.place(Space::Generic)?);
    if d.number.is_some() {
        return unknown("a result in a register");
    }
    let [shared, local] = cx.windows(&place);
    let value = if cx.has("G") {
        cx.combine(!(A | B), shared, local)
    } else if cx.has("L") {
        local
    } else if cx.has("D") {
        shared
    } else {
        cx.require("S")?;
        let ([low, _], own_rank) = (cx.whole_address(&place), cx.ir.special(Special::ClusterRank));
        let rank = cx.ir.value(BitOp::ShiftRightUnsigned, (low, CLUSTER_RANK_SHIFT));
        let is_own = cx.ir.value(IntOp::Equal, (rank, own_rank));
        cx.combine(A & B, shared, is_own)
    };
    cx.write(p, value)
}

pub(in crate::lower) fn membar(cx: &mut Lowering) -> Outcome {
    let (sequential, scope) = (cx.one_of(&[("SC", true), ("ALL", false)])?, cx.one_of(SCOPES)?);
    cx.ir.effect(Op::Fence(if sequential { Order::Sequential(scope) } else { Order::AcquireRelease(scope) }), ());
    Ok(())
}
