//! Finds a 32-bit product that wraps around on its way into an address.
//!
//! Unsigned arithmetic may wrap, and hashes rely on that. So a product counts only if nothing but sums and scaling lie
//! between it and an address, and if its true value would have been an offset in one of the program's allocations.

use cuvet_engine::{InstrContext, Observer};
use cuvet_ir::pure::{BitOp, IntOp, LongOp};
use cuvet_ir::{Function, Instr, Op, Pure, Space};
use cuvet_report::{Finding, Rule};

use crate::LaunchContext;
use crate::log::{Log, RawFinding, access_of};
use crate::suppress::Reach;

const WRAP: i64 = 1 << 32;

pub struct Wraps<'a> {
    context: &'a LaunchContext<'a>,
    largest_allocation: i64,
    /// By function, whether each register goes into an address.
    offsets: Vec<Vec<bool>>,
    log: Log,
}

fn is_product(op: &Op) -> bool {
    matches!(op, Op::Pure(Pure::Int(IntOp::Mul | IntOp::MulAdd) | Pure::Bit(BitOp::ShiftLeft)))
}

fn offsets(function: &Function) -> Vec<bool> {
    use LongOp::{MulAddWideSigned, MulAddWideUnsigned};
    let (mut is_offset, mut has_changed) = (vec![false; function.register_count as usize], true);
    while std::mem::take(&mut has_changed) {
        for instr in function.code.iter().rev() {
            let is_linear = is_product(&instr.op)
                || matches!(instr.op, Op::Pure(Pure::Int(IntOp::Move | IntOp::Add)))
                || matches!(instr.op, Op::Pure(Pure::Long(LongOp::Add | LongOp::Mul | LongOp::ShiftLeft)))
                || matches!(instr.op, Op::Pure(Pure::Long(MulAddWideSigned | MulAddWideUnsigned)));
            let sources = match access_of(&instr.op) {
                Some((access, _)) if matches!(access.space, Space::Global | Space::Generic) => &instr.src[..1],
                _ if is_linear && is_offset[instr.dst[0].0 as usize] => &instr.src[..],
                _ => continue,
            };
            for reg in sources.iter().filter_map(|src| src.reg()) {
                has_changed |= !std::mem::replace(&mut is_offset[reg.0 as usize], true);
            }
        }
    }
    is_offset
}

impl<'a> Wraps<'a> {
    /// `None` if every offset in the program's memory fits in 32 bits, or the kernel has no such product.
    pub fn new(context: &'a LaunchContext<'a>) -> Option<Self> {
        let sizes = context.launch.memory.allocations().into_iter().map(|allocation| allocation.size() as i64);
        let largest_allocation = sizes.max().filter(|&size| size > WRAP)?;
        let functions = &context.kernel.program().functions;
        let offsets = functions.iter().map(offsets).collect();
        let wraps = Wraps { context, largest_allocation, offsets, log: Log::default() };
        functions
            .iter()
            .any(|function| function.code.iter().any(|instr| wraps.watches(function, instr)))
            .then_some(wraps)
    }

    pub fn finish(self) -> Vec<Finding> {
        self.log.findings(self.context)
    }
}

impl Observer for Wraps<'_> {
    fn watches(&self, function: &Function, instr: &Instr) -> bool {
        let mut functions = self.context.kernel.program().functions.iter().zip(&self.offsets);
        is_product(&instr.op)
            && functions.any(|(other, offsets)| std::ptr::eq(other, function) && offsets[instr.dst[0].0 as usize])
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let is_shift = cx.instr().op == Op::Pure(BitOp::ShiftLeft.into());
        let scale = |factor: i32| if is_shift { 1 << factor.clamp(0, 31) } else { i64::from(factor) };
        // As signed numbers, so that `(i - 1) * width` with an `i` of 0 stays small.
        if i64::from(cx.source_bounds(0).1) * scale(cx.source_bounds(1).1) < WRAP {
            return;
        }
        let factors = |lane| (i64::from(cx.source(0, lane) as i32), scale(cx.source(1, lane) as i32));
        let wraps = |(a, b): (i64, i64)| a > 0 && (WRAP..self.largest_allocation).contains(&(a * b));
        let Some(lane) = cx.lanes().iter().find(|&lane| wraps(factors(lane))) else { return };
        self.log.add(Rule::IndexWrap, cx, lane, 0, || {
            let (a, b) = factors(lane);
            let label = format!("{a} * {b} is {}, and wraps to {}", a * b, a * b % WRAP);
            let raw = RawFinding::new(
                Rule::IndexWrap,
                "computes an index that does not fit in 32 bits",
                cx.site(lane),
                label,
            );
            RawFinding { is_warning: true, ..raw }.suppressible(Reach::InnermostLine)
        });
    }
}
