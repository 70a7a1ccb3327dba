//! Disturbs the values that a compiler or a GPU may legally give otherwise, to see which results depend on them.
//! A nudge is far larger than any legal change, so a result that survives it in each direction cannot depend on one.

use cuvet_engine::{InstrContext, Observer};
use cuvet_ir::{Function, Instr, Op, Space, Special};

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
    /// Up at some instructions and down at others, lest two nudges cancel.
    Mixed(u32),
}

impl Direction {
    pub(super) const ALL: [Direction; 5] = [Self::Up, Self::Down, Self::Mixed(0), Self::Mixed(1), Self::Mixed(2)];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Format {
    Single,
    Double,
    /// One value or two, with this many bits of fraction.
    Half(u32),
}

pub(super) struct Perturbation<'a> {
    pub(super) nondeterminism: Nondeterminism,
    pub(super) direction: Direction,
    pub(super) functions: &'a [Function],
    /// By function: the registers that may hold a value which the compiler knows. Empty if that is not asked.
    pub(super) foldable: Vec<Vec<bool>>,
}

/// The format of the float that an instruction computes. One that only moves bits has none.
fn computed_format(opcode: &str) -> Option<Format> {
    let mut parts = opcode.split('.');
    let name = parts.next()?;
    if ["mov", "ld", "ldu", "selp", "slct", "shfl", "setp", "set", "testp", "call", "tex", "tld4"].contains(&name) {
        return None;
    }
    // The destination's type comes first.
    let is_type = |part: &&str| part.trim_start_matches(['b', 'f', 's', 'u', 't']).starts_with(['1', '3', '6', '8']);
    match parts.find(is_type)? {
        "f32" | "f32x2" => Some(Format::Single),
        "f64" => Some(Format::Double),
        "f16" | "f16x2" => Some(Format::Half(10)),
        "bf16" | "bf16x2" => Some(Format::Half(7)),
        _ => None,
    }
}

fn is_approximate(opcode: &str) -> bool {
    opcode.contains(".approx") || opcode.starts_with("div.full")
}

/// A product of float matrices, in which PTX leaves the order and the rounding of the sums open.
fn is_tensor_product(opcode: &str) -> bool {
    (opcode.starts_with("mma.") || opcode.starts_with("wmma.mma.")) && computed_format(opcode).is_some()
}

/// Whether GPUs of another generation may give other last bits for this PTX instruction.
pub(crate) fn depends_on_generation(opcode: &str) -> bool {
    is_tensor_product(opcode) || is_approximate(opcode)
}

fn is_inexact_function(name: &str) -> bool {
    let name = cuvet_debuginfo::short_name(name);
    let name =
        name.trim_start_matches("std::").trim_start_matches('_').trim_start_matches("nv_").trim_start_matches("fast_");
    let is_listed = |name: &str| INEXACT_FUNCTIONS.split_whitespace().any(|listed| listed == name);
    name.starts_with("internal_") || is_listed(name) || name.strip_suffix('f').is_some_and(is_listed)
}

/// Whether an approximation at once loses its exponent. It then only starts a long division, whose result is exact.
fn is_first_guess(function: &Function, instr: &Instr) -> bool {
    fn operand(text: &str, index: usize) -> Option<&str> {
        text.split([' ', '\t', ',', ';']).filter(|word| !word.is_empty()).nth(index)
    }
    let mut held = operand(&function.origin_of(instr).text, 1);
    for next in function.origins.iter().skip(instr.origin as usize + 1).take(2) {
        match next.opcode() {
            _ if operand(&next.text, 2) != held => break,
            "mov.b32" => held = operand(&next.text, 1),
            opcode => return opcode == "shl.b32" && operand(&next.text, 3) == Some("9"),
        }
    }
    false
}

/// The registers that depend on nothing which only a run can tell, or that an approximation has just written.
pub(super) fn foldable_registers(function: &Function) -> Vec<bool> {
    let mut varies = vec![false; function.register_count as usize];
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for instr in function.code.iter().filter(|instr| !is_approximate(function.origin_of(instr).opcode())) {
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

impl Perturbation<'_> {
    pub(super) fn applies(&self) -> bool {
        self.functions.iter().any(|function| function.code.iter().any(|instr| self.watches(function, instr)))
    }

    fn may_be_folded(&self, function: &Function, instr: &Instr) -> bool {
        let index = self.functions.iter().position(|other| std::ptr::eq(other, function));
        let Some(foldable) = index.and_then(|index| self.foldable.get(index)) else { return true };
        let text = &function.origin_of(instr).text;
        let parts = function.code.iter().filter(|other| other.origin == instr.origin);
        let mut operands = parts.flat_map(|part| &part.src).filter_map(|src| src.reg());
        text.split(", ").skip(1).any(|operand| operand.starts_with('0'))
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
            match self.nondeterminism {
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
            Format::Single => one(word, 31, 23, 0x801),
            Format::Double if is_high_word => one(word, 31, 20, 1),
            Format::Double => word,
            Format::Half(fraction) => one(word & 0xffff, 15, fraction, 5) | one(word >> 16, 15, fraction, 5) << 16,
        }
    }
}

impl Observer for Perturbation<'_> {
    fn watches(&self, function: &Function, instr: &Instr) -> bool {
        if self.nondeterminism == Nondeterminism::Machine {
            return matches!(instr.op, Op::Special(special) if special.is_unspecified());
        }
        let opcode = function.origin_of(instr).opcode();
        if computed_format(opcode).is_none() || !instr.dst.iter().any(|&reg| function.variable_of(reg).is_some()) {
            return false;
        }
        let rounds_freely = || ![".rn", ".rz", ".rm", ".rp"].iter().any(|mode| opcode.contains(mode));
        match self.nondeterminism {
            _ if is_approximate(opcode) && is_first_guess(function, instr) => false,
            Nondeterminism::PtxasContraction => opcode.starts_with("mul.") && rounds_freely(),
            Nondeterminism::FrontEndContraction => opcode.starts_with("mul.") || opcode.starts_with("fma."),
            Nondeterminism::Approximation => is_approximate(opcode) && self.may_be_folded(function, instr),
            Nondeterminism::TensorCores => is_tensor_product(opcode),
            Nondeterminism::Generation => depends_on_generation(opcode),
            Nondeterminism::MathsLibrary => is_approximate(opcode) || is_inexact_function(&function.name),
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
                    Special::ClockHigh => cx.result(0, lane) + 1,
                    _ => cx.result(0, lane) ^ 1,
                };
                cx.set_result(0, lane, value);
            }
            return;
        }
        let function = &self.functions[point.function.0 as usize];
        let Some(format) = computed_format(function.origin_of(instr).opcode()) else { return };
        let place = instr.origin.wrapping_mul(0x9e37_79b9) >> 16 ^ instr.origin;
        for (word, &reg) in instr.dst.iter().enumerate() {
            let Some(variable) = function.variable_of(reg) else { continue };
            for lane in cx.lanes().iter() {
                let mut value = self.perturbed(format, cx.result(word, lane), reg != variable.first, place);
                let is_low_word = matches!(format, Format::Double) && reg == variable.first;
                if self.nondeterminism == Nondeterminism::NanBits && is_low_word && word + 1 < instr.dst.len() {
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
