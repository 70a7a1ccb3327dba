//! Disturbs the values that a compiler or a GPU may legally give otherwise, to see which results depend on them.
//! A perturbation is far larger than any legal change, so a result that survives it in each direction cannot depend on one.

use cuvet_engine::{InstrContext, Observer};
use cuvet_ir::float::Format;
use cuvet_ir::pure::{BitOp, IntOp};
use cuvet_ir::{Function, Instr, InstrClass, Op, Program, Reg, Space, Special};

use super::Nondeterminism;

/// Functions of the device's maths library whose results are not correctly rounded, less the `f` of their float
/// forms. An optimiser may compute them in its own way.
const INEXACT_FUNCTIONS: &str = "acos acosh asin asinh atan atan2 atanh cbrt cos cosh cospi cyl_bessel_i0 \
    cyl_bessel_i1 erf erfc erfcinv erfcx erfinv exp exp10 exp2 expm1 fdivide hypot j0 j1 jn lgamma log log10 log1p \
    log2 norm norm3d norm4d normcdf normcdfinv pow powi rcbrt rhypot rnorm rnorm3d rnorm4d rsqrt sin sincos sincospi \
    sinh sinpi tan tanh tgamma y0 y1 yn";

#[derive(Clone, Copy, Debug)]
pub(super) enum Direction {
    Up,
    Down,
    /// Up at some instructions and down at others, lest two perturbations cancel.
    Mixed(u32),
}

impl Direction {
    pub(super) const ALL: [Direction; 5] = [Self::Up, Self::Down, Self::Mixed(0), Self::Mixed(1), Self::Mixed(2)];
}

pub(super) struct Perturbation<'a> {
    source: Nondeterminism,
    pub(super) direction: Direction,
    functions: &'a [Function],
    /// By function: the registers that may hold a value which the compiler knows. Empty if that is not asked.
    foldable: Vec<Vec<bool>>,
}

fn is_inexact_function(name: &str) -> bool {
    let name = cuvet_debuginfo::short_name(name);
    let name =
        name.trim_start_matches("std::").trim_start_matches('_').trim_start_matches("nv_").trim_start_matches("fast_");
    let is_listed = |name: &str| INEXACT_FUNCTIONS.split_whitespace().any(|listed| listed == name);
    name.starts_with("internal_") || is_listed(name) || name.strip_suffix('f').is_some_and(is_listed)
}

/// Whether only the fraction of an instruction's result is ever used, as an integer. An approximation that is used so
/// only seeds an integer division, whose result is exact.
fn is_used_as_integer(function: &Function, result: Reg) -> bool {
    let (mut copies, mut next, mut is_used) = (vec![result], 0, false);
    while let Some(&reg) = copies.get(next) {
        next += 1;
        for reader in function.code.iter().filter(|instr| instr.reads().any(|read| read == reg)) {
            let drops_exponent = |bits| bits > Format::F32.exponent_bits();
            match &reader.op {
                op if *op == Op::Pure(IntOp::Move.into()) => {
                    copies.extend(Some(reader.dst[0]).filter(|copy| !copies.contains(copy)));
                }
                op if *op == Op::Pure(BitOp::ShiftLeft.into()) && reader.src[1].imm().is_some_and(drops_exponent) => {
                    is_used = true
                }
                _ => return false,
            }
        }
    }
    is_used
}

/// The registers that depend on nothing which only a run can tell, or that an approximation has just written.
fn foldable_registers(function: &Function) -> Vec<bool> {
    let mut varies = vec![false; function.register_count as usize];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for instr in function.code.iter().filter(|instr| !function.attributes_of(instr).is_approximate) {
            let is_unknown = match &instr.op {
                Op::Pure(_) => instr.src.iter().filter_map(|src| src.reg()).any(|reg| varies[reg.0 as usize]),
                Op::Load(access) => !matches!(access.space, Space::Local | Space::Generic),
                Op::Call(_) => false,
                _ => true,
            };
            for reg in instr.dst.iter().filter(|_| is_unknown) {
                has_changed |= !std::mem::replace(&mut varies[reg.0 as usize], true);
            }
        }
    }
    varies.into_iter().map(|varies| !varies).collect()
}

impl<'a> Perturbation<'a> {
    pub(super) fn new(source: Nondeterminism, program: &'a Program) -> Self {
        let folds = program.functions.iter().filter(|_| source == Nondeterminism::Approximation);
        let foldable = folds.map(foldable_registers).collect();
        Self { source, direction: Direction::Up, functions: &program.functions, foldable }
    }

    pub(super) fn applies(&self) -> bool {
        self.functions.iter().any(|function| function.code.iter().any(|instr| self.watches(function, instr)))
    }

    fn may_be_folded(&self, function: &Function, instr: &Instr) -> bool {
        let index = self.functions.iter().position(|other| std::ptr::eq(other, function));
        let Some(foldable) = index.and_then(|index| self.foldable.get(index)) else { return true };
        let parts = function.code.iter().filter(|other| other.origin == instr.origin);
        let mut operands = parts.flat_map(|part| &part.src).filter_map(|src| src.reg());
        function.attributes_of(instr).has_float_literal
            || operands.any(|reg| function.variable_of(reg).is_some() && foldable[reg.0 as usize])
    }

    fn perturbed(&self, format: Format, word: u32, is_high_word: bool, place: u32) -> u32 {
        let is_up = match self.direction {
            Direction::Up => true,
            Direction::Down => false,
            Direction::Mixed(bit) => place >> bit & 1 == 0,
        };
        // `value` has `fraction` bits below an exponent that ends at bit `sign`.
        let one = |value: u32, sign: u32, fraction: u32, step: u32| {
            let (magnitude, infinity) = (value & ((1 << sign) - 1), (1 << sign) - (1 << fraction));
            match self.source {
                // Two fixed NaNs that share no free bit. A change to the value itself could be undone by the next.
                Nondeterminism::NanBits if magnitude > infinity && is_up => u32::MAX >> (31 - sign),
                Nondeterminism::NanBits if magnitude > infinity => infinity | 1 << (fraction - 1),
                Nondeterminism::NanBits => value,
                // Another order of the sums may cancel, overflow or give a NaN where this one does not.
                Nondeterminism::TensorCores | Nondeterminism::Generation
                    if magnitude <= step || magnitude >= infinity - step =>
                {
                    if is_up {
                        !value & ((1 << sign) - 1)
                    } else {
                        value ^ step
                    }
                }
                _ if magnitude <= step || magnitude >= infinity - step => value,
                _ if is_up => value + step,
                _ => value - step,
            }
        };
        match format {
            Format::F32 => one(word, 31, 23, 0x801),
            Format::F64 if is_high_word => one(word, 31, 20, 1),
            Format::F64 => word,
            Format::F16 | Format::Bf16 => {
                let half = |value: u32| one(value, 15, format.fraction_bits(), 5);
                half(word & 0xffff) | half(word >> 16) << 16
            }
            Format::Tf32 | Format::E4m3 | Format::E5m2 => word,
        }
    }
}

impl Observer for Perturbation<'_> {
    fn watches(&self, function: &Function, instr: &Instr) -> bool {
        if self.source == Nondeterminism::Machine {
            return matches!(instr.op, Op::Special(special) if special.is_unspecified());
        }
        let attributes = function.attributes_of(instr);
        let Some(&result) = instr.dst.iter().find(|&&reg| function.variable_of(reg).is_some()) else { return false };
        match self.source {
            _ if attributes.float.is_none() || attributes.is_approximate && is_used_as_integer(function, result) => {
                false
            }
            Nondeterminism::PtxasContraction => attributes.class == InstrClass::Multiply && !attributes.has_rounding,
            Nondeterminism::FrontEndContraction => {
                matches!(attributes.class, InstrClass::Multiply | InstrClass::FusedMultiplyAdd)
            }
            Nondeterminism::Approximation => attributes.is_approximate && self.may_be_folded(function, instr),
            Nondeterminism::TensorCores => attributes.is_float_matrix_product(),
            Nondeterminism::Generation => attributes.depends_on_generation(),
            Nondeterminism::MathsLibrary => attributes.is_approximate || is_inexact_function(&function.name),
            _ => true,
        }
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        let (instr, point) = (cx.instr(), cx.point());
        if let Op::Special(special) = instr.op {
            for lane in cx.lanes().iter() {
                let value = match special {
                    // As if the warp had diverged completely.
                    Special::ActiveMask => 1 << (lane % 32),
                    Special::ClockLow => cx.result(0, lane).wrapping_mul(3).wrapping_add(0x0101_0101),
                    Special::ClockHigh => cx.result(0, lane).wrapping_add(1),
                    _ => cx.result(0, lane) ^ 1,
                };
                cx.set_result(0, lane, value);
            }
            return;
        }
        let function = &self.functions[point.function.0 as usize];
        let Some(format) = function.attributes_of(instr).float else { return };
        let place = instr.origin.wrapping_mul(0x9e37_79b9) >> 16 ^ instr.origin;
        for (word, &reg) in instr.dst.iter().enumerate() {
            let Some(variable) = function.variable_of(reg) else { continue };
            for lane in cx.lanes().iter() {
                let mut value = self.perturbed(format, cx.result(word, lane), reg != variable.first, place);
                let is_low_word = matches!(format, Format::F64) && reg == variable.first;
                if self.source == Nondeterminism::NanBits && is_low_word && word + 1 < instr.dst.len() {
                    let bits = u64::from(cx.result(word + 1, lane)) << 32 | u64::from(value);
                    // Never zero, which could make an infinity.
                    let payload = if matches!(self.direction, Direction::Up) { 0xaaaa_aaaa } else { 0x5555_5555 };
                    value = if f64::from_bits(bits).is_nan() { payload } else { value };
                }
                cx.set_result(word, lane, value);
            }
        }
    }
}
