//! Disturbs the values that a compiler or a GPU may legally give otherwise, to see which results depend on them.
//! A perturbation is far larger than any legal change, so a result that survives it in each direction cannot depend on one.

use cuvet_engine::{InstrContext, Mask, Observer};
use cuvet_ir::float::{Format, Test};
use cuvet_ir::pure::{BitOp, DoubleOp, HalfOp, IntOp, MufuOp, SingleOp};
use cuvet_ir::{Callee, Function, Instr, InstrClass, Op, Program, Pure, Reg, Space, Special};
use rustc_hash::{FxHashMap, FxHashSet};

use super::library::{FunctionKind, returned_by};
use super::{Nondeterminism, digest};

/// An optimiser may fold a function of a choice among so many constants.
const FOLDED_ARGUMENTS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(super) enum Direction {
    Up,
    Down,
    /// Up for some results and down for others, lest two perturbations cancel.
    Mixed(u64),
}

impl Direction {
    pub(super) fn all(count: usize) -> impl Iterator<Item = Direction> {
        [Self::Up, Self::Down].into_iter().chain((0..).map(Self::Mixed)).take(count)
    }

    #[inline(always)]
    fn is_up(self, place: u32, value: u64) -> bool {
        match self {
            Direction::Up => true,
            Direction::Down => false,
            Direction::Mixed(seed) => digest([seed, place.into(), value]) & 1 == 0,
        }
    }

    /// One float, perturbed.
    pub(super) fn shift(self, format: Format, value: u64, is_fine: bool) -> u64 {
        shifted(format, value, self.is_up(0, value), is_fine).unwrap_or(value)
    }
}

/// In units in the last place. That of a `double` changes both its words.
fn step_of(format: Format, is_fine: bool) -> u64 {
    let [coarse, fine] = match format {
        Format::F64 => [0x1_0555_5555, 0x415_5555],
        Format::F32 => [0x801, 0x21],
        _ => [5, 1],
    };
    if is_fine { fine } else { coarse }
}

/// `None` too near to zero or to infinity.
#[inline(always)]
fn shifted(format: Format, value: u64, is_up: bool, is_fine: bool) -> Option<u64> {
    let (magnitude, step) = (value & (format.sign_bit() - 1), step_of(format, is_fine));
    (magnitude > step && magnitude < format.infinity() - step).then(|| if is_up { value + step } else { value - step })
}

pub(super) struct Perturbation<'a> {
    source: Nondeterminism,
    pub(super) direction: Direction,
    /// It is 64 times smaller.
    pub(super) is_fine: bool,
    pub(super) spared_blocks: Vec<u64>,
    functions: &'a [Function],
    kinds: Vec<FunctionKind>,
    /// By function. It is empty unless the maths library is perturbed.
    returned: Vec<Vec<Reg>>,
    /// By function: the registers that may hold a value which the compiler knows. Empty if that is not asked.
    foldable: Vec<Vec<bool>>,
}

/// What a group's lanes have last called the maths library for.
#[derive(Clone, Copy)]
struct LibraryCalls {
    /// With arguments that no compiler could know, so that both builds run the same code.
    unfolded: Mask,
    /// For a returned value. Only that is perturbed, since a function's inner steps need their last bits.
    by_value: Mask,
}

impl LibraryCalls {
    const NONE: Self = Self { unfolded: Mask::NONE, by_value: Mask::NONE };
}

/// By rank and first thread.
type Groups = FxHashMap<(u32, u32), LibraryCalls>;

/// Whether its error is bounded in absolute terms, which near a zero is far more than any relative change.
fn has_absolute_error(function: &Function, index: usize) -> bool {
    let parts = function.code[..=index].iter().rev().take_while(|part| part.origin == function.code[index].origin);
    parts.into_iter().any(|part| matches!(part.op, Op::Pure(Pure::Mufu(MufuOp::Sin | MufuOp::Cos | MufuOp::Log2))))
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
        let (functions, kinds) = (&program.functions, program.functions.iter().map(FunctionKind::of).collect());
        let has_library = matches!(source, Nondeterminism::MathsLibrary | Nondeterminism::AnyFloat);
        let returned = program.functions.iter().filter(|_| has_library).map(returned_by).collect();
        Self {
            returned,
            source,
            direction: Direction::Up,
            is_fine: false,
            spared_blocks: Vec::new(),
            functions,
            kinds,
            foldable,
        }
    }

    pub(super) fn applies(&self) -> bool {
        let is_perturbed = |function, instr: &Instr| !matches!(instr.op, Op::Call(_)) && self.watches(function, instr);
        self.functions.iter().any(|function| function.code.iter().any(|instr| is_perturbed(function, instr)))
    }

    fn index_of(&self, function: &Function) -> usize {
        (std::ptr::from_ref(function).addr() - self.functions.as_ptr().addr()) / size_of::<Function>()
    }

    fn writes_returned(&self, function: &Function, instr: &Instr) -> bool {
        self.returned.get(self.index_of(function)).is_some_and(|all| instr.dst.iter().any(|reg| all.contains(reg)))
    }

    fn perturb_returned(&self, cx: &mut InstrContext, lanes: Mask) {
        let (instr, function) = (cx.instr(), cx.point().function.0 as usize);
        for ((word, reg), lane) in
            instr.dst.iter().enumerate().flat_map(|dst| lanes.iter().map(move |lane| (dst, lane)))
        {
            let old = cx.result(word, lane);
            let new = match self.returned[function][..] {
                [only] if only == *reg => {
                    self.perturbed_single(old, self.kinds[function] == FunctionKind::Inexact, instr)
                }
                [low, _] if low == *reg => old ^ step_of(Format::F64, self.is_fine) as u32,
                [_, high] if high == *reg && !self.is_fine => {
                    (self.perturbed(Format::F64, u64::from(old) << 32 | 1 << 31, instr.origin) >> 32) as u32
                }
                _ => old,
            };
            cx.set_result(word, lane, new);
        }
    }

    #[inline(always)]
    fn perturbed_single(&self, value: u32, has_absolute_error: bool, instr: &Instr) -> u32 {
        if !has_absolute_error || f32::from_bits(value).abs() >= 1.0 {
            return self.perturbed(Format::F32, value.into(), instr.origin) as u32;
        }
        let change = step_of(Format::F32, self.is_fine) as f32 * f32::EPSILON;
        let is_up = self.direction.is_up(instr.origin, value.into());
        (f32::from_bits(value) + if is_up { change } else { -change }).to_bits()
    }

    fn may_be_folded(&self, function: &Function, instr: &Instr) -> bool {
        let foldable = &self.foldable[self.index_of(function)];
        let parts = function.code.iter().filter(|other| other.origin == instr.origin);
        let mut operands = parts.flat_map(|part| &part.src).filter_map(|src| src.reg());
        function.attributes_of(instr).has_float_literal
            || operands.any(|reg| function.variable_of(reg).is_some() && foldable[reg.0 as usize])
    }

    /// For one float. `place` tells its instruction from others.
    #[inline(always)]
    fn perturbed(&self, format: Format, value: u64, place: u32) -> u64 {
        let (is_up, sign, infinity) = (self.direction.is_up(place, value), format.sign_bit(), format.infinity());
        match (self.source, shifted(format, value, is_up, self.is_fine)) {
            // Two fixed NaNs that share no free bit. A change to the value itself could be undone by the next.
            (Nondeterminism::NanBits, _) if value & (sign - 1) > infinity => {
                let nan = if is_up { sign | (sign - 1) } else { infinity | 1 << (format.fraction_bits() - 1) };
                // The low word is never zero, which could make an infinity.
                if format == Format::F64 { nan ^ 0x5555_5555 } else { nan }
            }
            (Nondeterminism::NanBits, _) => value,
            // Another order of the sums may cancel, overflow or give a NaN where this one does not.
            (Nondeterminism::TensorCores | Nondeterminism::Generation, None) if is_up => !value & (sign - 1),
            (Nondeterminism::TensorCores | Nondeterminism::Generation, None) => value ^ step_of(format, false),
            (_, shifted) => shifted.unwrap_or(value),
        }
    }
}

impl Observer for Perturbation<'_> {
    fn watches(&self, function: &Function, instr: &Instr) -> bool {
        if self.source == Nondeterminism::Machine {
            return matches!(instr.op, Op::Special(special) if special.is_unspecified());
        }
        let (attributes, kind) = (function.attributes_of(instr), self.kinds[self.index_of(function)]);
        if let Op::Call(Callee::Direct(callee)) = instr.op {
            let enters_library = !kind.is_inexact() && self.kinds[callee.0 as usize].is_inexact();
            return !self.returned.is_empty() && enters_library;
        }
        if self.writes_returned(function, instr) {
            return true;
        }
        let Some(&result) = instr.dst.iter().find(|&&reg| function.variable_of(reg).is_some()) else { return false };
        match self.source {
            _ if attributes.float.is_none() || attributes.is_approximate && is_used_as_integer(function, result) => {
                false
            }
            Nondeterminism::MathsLibrary | Nondeterminism::AnyFloat if kind == FunctionKind::Exact => false,
            Nondeterminism::PtxasContraction => attributes.class == InstrClass::Multiply && !attributes.has_rounding,
            Nondeterminism::FrontEndContraction => {
                matches!(attributes.class, InstrClass::Multiply | InstrClass::FusedMultiplyAdd)
            }
            Nondeterminism::Approximation => attributes.is_approximate && self.may_be_folded(function, instr),
            Nondeterminism::TensorCores => attributes.is_float_matrix_product(),
            Nondeterminism::Generation => attributes.depends_on_generation(),
            Nondeterminism::MathsLibrary => attributes.is_approximate || kind.is_inexact(),
            _ => true,
        }
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let Op::Call(Callee::Direct(callee)) = cx.instr().op else { return };
        let arguments = |lane: usize| digest((0..cx.instr().src.len()).map(|word| cx.source(word, lane).into()));
        let varies = cx.lanes().iter().map(arguments).collect::<FxHashSet<u64>>().len() > FOLDED_ARGUMENTS;
        let mut groups = cx.observer_state(Groups::default);
        let calls = groups.entry((cx.rank(), cx.thread(0).thread)).or_insert(LibraryCalls::NONE);
        let set =
            |lanes: &mut Mask, holds: bool| *lanes = if holds { *lanes | cx.lanes() } else { *lanes - cx.lanes() };
        let is_same_code =
            self.source == Nondeterminism::MathsLibrary && self.kinds[callee.0 as usize] == FunctionKind::Inexact;
        set(&mut calls.unfolded, varies && is_same_code);
        set(&mut calls.by_value, !self.returned[callee.0 as usize].is_empty());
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
        let mut lanes = if self.spared_blocks.contains(&cx.thread(0).block) { Mask::NONE } else { cx.lanes() };
        if !self.returned.is_empty() && self.kinds[point.function.0 as usize].is_inexact() {
            let group = (cx.rank(), cx.thread(0).thread);
            let calls = cx.observer_state(Groups::default).get(&group).copied().unwrap_or(LibraryCalls::NONE);
            if self.writes_returned(function, instr) {
                return self.perturb_returned(cx, lanes - calls.unfolded);
            }
            lanes -= calls.unfolded | calls.by_value;
        }
        let Some(format) = function.attributes_of(instr).float else { return };
        let is_absolute = self.source != Nondeterminism::NanBits && has_absolute_error(function, point.index as usize);
        for (word, &reg) in instr.dst.iter().enumerate() {
            let Some(variable) = function.variable_of(reg) else { continue };
            let one = |value: u64| self.perturbed(format, value, instr.origin);
            match format {
                _ if lanes.is_empty() => {}
                Format::F64 if reg == variable.first && word + 1 < instr.dst.len() => {
                    for lane in lanes.iter() {
                        let new = one(u64::from(cx.result(word + 1, lane)) << 32 | u64::from(cx.result(word, lane)));
                        cx.set_result(word, lane, new as u32);
                        cx.set_result(word + 1, lane, (new >> 32) as u32);
                    }
                }
                // An instruction that writes the high word on its own.
                Format::F64 if reg != variable.first && word == 0 => {
                    cx.change_result(word, lanes, |old| (one(u64::from(old) << 32) >> 32) as u32);
                }
                Format::F32 => cx.change_result(
                    word,
                    lanes,
                    #[inline(always)]
                    |old| self.perturbed_single(old, is_absolute, instr),
                ),
                Format::F16 | Format::Bf16 => cx.change_result(word, lanes, |old| {
                    (one((old & 0xffff).into()) | one((old >> 16).into()) << 16) as u32
                }),
                _ => {}
            }
        }
    }
}

/// Makes the user's tests for the equality of floats succeed. A legal change may do that, and no perturbation would.
pub(super) struct EqualityFlip<'a>(Perturbation<'a>);

fn equality_test(instr: &Instr) -> Option<Test> {
    let test = match instr.op {
        Op::Pure(Pure::Single(SingleOp::Compare(test, _)) | Pure::Double(DoubleOp::Compare(test))) => test,
        Op::Pure(Pure::Half(HalfOp::Compare(_, test, _))) => test,
        _ => return None,
    };
    Some(test.without_unordered()).filter(|test| [Test::EQUAL, Test::NOT_EQUAL].contains(test))
}

impl<'a> EqualityFlip<'a> {
    pub(super) fn new(program: &'a Program) -> Self {
        Self(Perturbation::new(Nondeterminism::AnyFloat, program))
    }

    pub(super) fn applies(&self) -> bool {
        self.0.functions.iter().any(|function| function.code.iter().any(|instr| self.watches(function, instr)))
    }
}

impl Observer for EqualityFlip<'_> {
    fn watches(&self, function: &Function, instr: &Instr) -> bool {
        equality_test(instr).is_some() && self.0.kinds[self.0.index_of(function)] == FunctionKind::Plain
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        let holds = equality_test(cx.instr()) == Some(Test::EQUAL);
        for (word, lane) in (0..cx.instr().dst.len())
            .flat_map(|word| cx.lanes().iter().map(move |lane| (word, lane)))
            .collect::<Vec<_>>()
        {
            cx.set_result(word, lane, holds.into());
        }
    }
}
