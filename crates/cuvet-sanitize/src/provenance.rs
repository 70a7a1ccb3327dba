//! Which object each access's pointer came from, as far as the code alone tells.
//!
//! This is a flow-insensitive points-to analysis within one function. A pointer that is loaded from memory or passed
//! to a call has no known object.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use cuvet_debuginfo::unqualified_name;
use cuvet_ir::address_map::{CLUSTER_RANK_SHIFT, LOCAL_WINDOW, SHARED_WINDOW, is_shared};
use cuvet_ir::pure::{BitOp, IntOp, LongOp};
use cuvet_ir::{Function, Instr, Object, Op, Pure, Space, Src};
use cuvet_report::Rule;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::enclosing::{self, Enclosing};
use crate::initcheck::Segments;
use crate::log::{access_of, bytes};
use crate::roles::{self, Role};
use crate::{Instrumented, LaunchContext};

/// What the low word of a value may point to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pointer<T> {
    /// A number, or a pointer of unknown origin.
    No,
    To(T),
    Mixed,
}

/// The first result of `op`, given what each source is. A selection is the caller's business.
pub(crate) fn transfer<T: Copy + PartialEq>(op: Pure, source: impl Fn(usize) -> Pointer<T>) -> Pointer<T> {
    let (added, taken): (&[usize], Option<usize>) = match op {
        Pure::Int(IntOp::Move) => (&[0], None),
        Pure::Int(IntOp::Add | IntOp::AddCarryOut) | Pure::Bit(BitOp::And | BitOp::Or) => (&[0, 1], None),
        Pure::Int(IntOp::Add3) => (&[0, 1, 2], None),
        Pure::Int(IntOp::MulAdd | IntOp::ShiftAdd)
        | Pure::Long(LongOp::MulAddWideSigned | LongOp::MulAddWideUnsigned) => (&[2], None),
        Pure::Int(IntOp::Sub) => (&[0], Some(1)),
        Pure::Long(LongOp::Add) => (&[0, 2], None),
        Pure::Long(LongOp::Sub) => (&[0], Some(2)),
        _ => (&[], None),
    };
    let sum = added.iter().map(|&word| source(word)).fold(Pointer::No, |sum, term| match (sum, term) {
        (Pointer::No, other) | (other, Pointer::No) => other,
        _ => Pointer::Mixed,
    });
    match (sum, taken.map_or(Pointer::No, &source)) {
        (sum, Pointer::No) => sum,
        (Pointer::To(a), Pointer::To(b)) if a == b => Pointer::No,
        _ => Pointer::Mixed,
    }
}

/// Whether an instruction only takes a few low bits of its operand, as in a test of alignment.
pub(crate) fn keeps_low_bits(instr: &Instr) -> bool {
    instr.op == Op::Pure(BitOp::And.into()) && instr.src.iter().any(|src| src.imm().is_some_and(|mask| mask < 1 << 16))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// At this offset in the kernel's parameters.
    Parameter(u32),
    /// An index into the function's object uses: the first that names the object.
    Object(usize),
}

/// The bytes that a pointer may reach.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bounds {
    /// Generic addresses, with no rank.
    pub(crate) range: Range<u64>,
    pub(crate) space: Space,
    /// Such as "`tile`".
    pub(crate) name: Arc<str>,
}

/// A generic address with the rank taken out, if it is a shared one.
pub(crate) fn without_rank(address: u64) -> u64 {
    if is_shared(address) { SHARED_WINDOW + address % (1 << CLUSTER_RANK_SHIFT) } else { address }
}

impl Bounds {
    /// `frame` is the address of the frame of a device function that has the object.
    pub(crate) fn of_object(context: &LaunchContext, object: &Object, frame: u64) -> Option<Bounds> {
        let (window, name) = match object.space {
            Space::Shared => (SHARED_WINDOW, None),
            Space::Local => (LOCAL_WINDOW + frame, Some("its local variables")),
            Space::Global => (0, None),
            _ => return None,
        };
        let size =
            object.size.or((object.space == Space::Shared).then_some(context.launch.dynamic_shared_bytes.into()))?;
        let name = name.map_or_else(|| format!("`{}`", unqualified_name(&object.name)), String::from);
        let start = window + object.address;
        Some(Bounds { range: start..start + size, space: object.space, name: name.into() })
    }

    #[inline]
    pub(crate) fn holds(&self, address: u64, length: u64) -> bool {
        let address = without_rank(address);
        self.range.start <= address && address.saturating_add(length) <= self.range.end
    }

    /// Whether `address` is that of an aligned word which has some of its bytes.
    pub(crate) fn shares_word(&self, address: u64) -> bool {
        address.is_multiple_of(4) && (0..4).any(|byte| self.holds(address + byte, 1))
    }

    pub(crate) fn rule(&self) -> Rule {
        match self.space {
            Space::Shared => Rule::SharedOutOfBounds,
            Space::Local => Rule::LocalOutOfBounds,
            _ => Rule::OutOfBounds,
        }
    }

    /// Where an address that it does not hold lies.
    pub(crate) fn miss(&self, address: u64) -> String {
        let offset = without_rank(address).wrapping_sub(self.range.start) as i64;
        format!("at offset {offset} of {}", bytes(self.range.end - self.range.start))
    }
}

/// What is known of one instruction before it runs.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Facts {
    pub(crate) source: Option<Source>,
    pub(crate) role: Role,
    /// In shared memory it cannot race.
    pub(crate) is_quiet: bool,
    /// Something reads its result.
    pub(crate) is_heeded: bool,
    /// It is a load whose value neither decides anything nor is kept.
    pub(crate) is_ignored: bool,
    pub(crate) enclosing: Enclosing,
    /// Data decides whether or where it writes.
    pub(crate) is_selective: bool,
}

/// By function and instruction.
pub(crate) type Plan = Vec<Vec<Facts>>;

/// What has been worked out about one kernel, to be kept from launch to launch.
#[derive(Default)]
pub struct Plans {
    /// By the offsets of the parameters that are pointers.
    by_pointers: Mutex<FxHashMap<Vec<u32>, Arc<Plan>>>,
    /// The coarse filter has suspected its shared memory, so the finer one is worth its cost.
    pub(crate) needs_warp_epochs: AtomicBool,
    /// By function.
    pub(crate) segments: OnceLock<Vec<Segments>>,
    pub(crate) instrumented: OnceLock<Option<Instrumented>>,
}

impl Plans {
    pub(crate) fn of(&self, context: &LaunchContext) -> Arc<Plan> {
        let words = context.launch.parameters.as_chunks().0.iter().zip((0..).step_by(8));
        let is_pointer = |&(word, _): &(&[u8; 8], u32)| context.launch.memory.find(u64::from_le_bytes(*word)).is_some();
        let pointers: Vec<u32> = words.filter(is_pointer).map(|(_, offset)| offset).collect();
        let plan = |pointers: &Vec<u32>| {
            let functions = context.kernel.program().functions.iter();
            let mut plan: Plan = functions.map(|function| sources(function, pointers)).collect();
            roles::assign(context.kernel.program(), &mut plan);
            enclosing::assign(context.kernel.program(), &mut plan);
            crate::selective::assign(context.kernel.program(), &mut plan);
            crate::phases::mark_quiet(&context.kernel.program().functions[0], &mut plan[0], context.limits());
            Arc::new(plan)
        };
        self.by_pointers.lock().entry(pointers).or_insert_with_key(plan).clone()
    }
}

/// PTX is nearly in single-assignment form, so one answer for each register loses little.
fn sources(function: &Function, pointers: &[u32]) -> Vec<Facts> {
    let mut first_use: FxHashMap<&str, usize> = FxHashMap::default();
    let uses = function.object_uses.iter().enumerate();
    let named: FxHashMap<u32, Source> = uses
        .map(|(index, used)| (used.origin, Source::Object(*first_use.entry(&used.object.name).or_insert(index))))
        .collect();
    let mut state: Vec<Option<Pointer<Source>>> = vec![None; function.register_count as usize];
    function.parameters.iter().for_each(|reg| state[reg.0 as usize] = Some(Pointer::No));
    let of =
        |state: &[Option<Pointer<Source>>], src: Src| src.reg().map_or(Some(Pointer::No), |reg| state[reg.0 as usize]);
    let join = |a: Option<Pointer<Source>>, b: Option<Pointer<Source>>| {
        if a.zip(b).is_some_and(|(a, b)| a != b) { Some(Pointer::Mixed) } else { a.or(b) }
    };
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for instr in &function.code {
            for (word, &reg) in instr.dst.iter().enumerate() {
                let is_low_word = function.variable_of(reg).is_some_and(|variable| variable.first == reg);
                let new = match (&instr.op, named.get(&instr.origin)) {
                    (Op::Load(access), _) if access.space == Space::Param => {
                        let offset =
                            instr.src[0].imm().map(|base| base.wrapping_add_signed(access.offset) + 4 * word as u32);
                        Some(
                            offset
                                .filter(|offset| pointers.contains(offset))
                                .map_or(Pointer::No, |offset| Pointer::To(Source::Parameter(offset))),
                        )
                    }
                    (Op::Pure(_), Some(&object)) if is_low_word && takes_address(function, instr) => {
                        Some(Pointer::To(object))
                    }
                    (Op::Pure(Pure::Int(IntOp::Select)), _) => join(of(&state, instr.src[1]), of(&state, instr.src[2])),
                    (&Op::Pure(op), _) if word == 0 && !keeps_low_bits(instr) => {
                        let is_ready = instr.src.iter().all(|&src| of(&state, src).is_some());
                        is_ready.then(|| transfer(op, |word| of(&state, instr.src[word]).unwrap_or(Pointer::No)))
                    }
                    _ => Some(Pointer::No),
                };
                let joined = join(state[reg.0 as usize], new);
                has_changed |= std::mem::replace(&mut state[reg.0 as usize], joined) != joined;
            }
        }
    }
    let source = |instr: &Instr| {
        if let (Op::Bulk(_), Some(Pointer::To(object @ Source::Object(_)))) =
            (&instr.op, instr.src.first().and_then(|&src| of(&state, src)))
        {
            return Some(object);
        }
        access_of(&instr.op)?;
        match of(&state, instr.src[0]) {
            Some(Pointer::To(source)) => Some(source),
            // An instruction may name one object and make two accesses, as a copy does.
            _ => named.get(&instr.origin).copied().filter(|_| function.attributes_of(instr).memory_operands < 2),
        }
    };
    let mut is_read = vec![false; function.register_count as usize];
    function.code.iter().flat_map(Instr::reads).for_each(|reg| is_read[reg.0 as usize] = true);
    let is_heeded = |instr: &Instr| instr.dst.iter().any(|reg| is_read[reg.0 as usize]);
    function
        .code
        .iter()
        .map(|instr| Facts { source: source(instr), is_heeded: is_heeded(instr), ..Facts::default() })
        .collect()
}

/// Whether the instruction's origin yields the address of the object that it names, and not its contents.
pub(crate) fn takes_address(function: &Function, instr: &Instr) -> bool {
    function.attributes_of(instr).memory_operands == 0
}
