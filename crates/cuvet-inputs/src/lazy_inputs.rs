//! Makes a kernel's input by running it: memory comes into being when it is read, with values that suit their use.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use cuvet_device::Module;
use cuvet_engine::{CodePoint, InstrContext, Observer};
use cuvet_ir::address_map::DEVICE;
use cuvet_ir::{Function, Instr, Op, Space};
use cuvet_prove::Hint;
use fastrand::Rng;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::usage::{InputUsage, Use, is_branch, is_write};
use crate::values::{Style, round_size};
use cuvet_check::saved_launch::{Allocation, Piece, SavedLaunch, Variable, append};

/// Each pointer gets an allocation this large, and points this far into it.
pub(crate) const REGION_BYTES: u64 = 16 << 20;
const LEAD_IN: u64 = 64 << 10;
pub(crate) const MAX_REGIONS: u64 = 48;

pub(crate) fn region_address(index: u64) -> u64 {
    DEVICE.end - ((index + 1) << 32)
}

/// All the chance that goes into one input.
#[derive(Clone, Default)]
pub(crate) struct InputSeed {
    pub(crate) grid: [u32; 3],
    pub(crate) block: [u32; 3],
    pub(crate) seed: u64,
    /// Every value is everyday data.
    pub(crate) is_tame: bool,
    /// Sizes and pitches are multiples of 16, as a kernel that moves whole vectors or tiles may take for granted.
    pub(crate) has_round_sizes: bool,
    /// The loads whose values have a seed of their own.
    pub(crate) reseeded: FxHashMap<CodePoint, u64>,
    /// The values that the prover asks for. Every thread gets them.
    pub(crate) hint: Option<Hint>,
}

pub(crate) struct LazyInputs<'a> {
    usage: &'a InputUsage,
    input_seed: &'a InputSeed,
    module: &'a Module,
    state: Mutex<GeneratedInput>,
}

#[derive(Default)]
pub(crate) struct GeneratedInput {
    /// By generic address. `None` where the kernel wrote first.
    bytes: BTreeMap<u64, Option<u8>>,
    regions: u64,
    /// The regions that each load of a pointer has given out.
    targets: FxHashMap<(CodePoint, usize), (u64, u64)>,
    /// The address of each lane's load, from just before it.
    addresses: Vec<(usize, u64)>,
    /// How many values each load has made in each lane, if there are hints.
    turns: FxHashMap<(CodePoint, usize), usize>,
    /// The loads that have made a value.
    pub(crate) sources: Vec<CodePoint>,
    /// Each guard, with the ways that it has gone.
    pub(crate) branches: FxHashSet<(CodePoint, bool)>,
    /// What the run took, in warp instructions.
    pub(crate) cost: u64,
    pub(crate) has_written: bool,
    /// Whether it ended in a fault or a deadlock.
    pub(crate) fails: bool,
}

impl<'a> LazyInputs<'a> {
    pub(crate) fn new(usage: &'a InputUsage, input_seed: &'a InputSeed, module: &'a Module) -> Self {
        LazyInputs { usage, input_seed, module, state: Mutex::default() }
    }

    pub(crate) fn finish(self) -> GeneratedInput {
        self.state.into_inner()
    }

    /// A variable with an initial value keeps it, since a compiler may have folded it.
    fn is_input(&self, address: u64) -> bool {
        let variables = self.module.cubin().variables().iter().zip(self.module.variable_addresses());
        let mut open = variables
            .filter(|(variable, _)| variable.initial.iter().all(|&byte| byte == 0) && variable.relocations.is_empty());
        address >> 32 == cuvet_ir::address_map::PARAM_WINDOW >> 32
            || (region_address(MAX_REGIONS)..DEVICE.end).contains(&address)
            || open.any(|(variable, &start)| address.wrapping_sub(start) < variable.size)
    }

    /// The words that a load finds at a new place.
    fn make(&self, generated: &mut GeneratedInput, point: CodePoint, instr: &Instr, address: u64) -> Vec<u32> {
        let seed =
            FxBuildHasher.hash_one((self.input_seed.reseeded.get(&point).unwrap_or(&self.input_seed.seed), point));
        let style = if self.input_seed.is_tame { Style::Small } else { Style::pick(&mut Rng::with_seed(seed)) };
        let rng = &mut Rng::with_seed(FxBuildHasher.hash_one((seed, address)));
        let word = |used_as: Use, rng: &mut Rng| match used_as {
            Use::Index if self.input_seed.has_round_sizes => round_size(rng),
            _ => style.word(used_as, self.usage, rng),
        };
        let mut words: Vec<u32> = Vec::new();
        while let Some(&reg) = instr.dst.get(words.len()) {
            let (used_as, has_room) = (
                self.usage.use_of(point.function.0 as usize, reg),
                words.len().is_multiple_of(2) && words.len() + 1 < instr.dst.len(),
            );
            let wide = match used_as {
                Use::Pointer if has_room => {
                    let (region, count) = generated.targets.entry((point, words.len())).or_insert_with(|| {
                        generated.regions = MAX_REGIONS.min(generated.regions + 1);
                        (generated.regions - 1, 0)
                    });
                    *count += 1;
                    // A list ends somewhere, and the rows of a table do not overlap.
                    if *count > 1 && rng.u8(..8) == 0 && !self.input_seed.is_tame {
                        0
                    } else {
                        region_address(*region) + LEAD_IN + (*count - 1) % 1024 * 8192
                    }
                }
                Use::Double if has_room => f64::from(style.float(rng)).to_bits() | (rng.u64(..2) * rng.u64(..1 << 29)),
                // The high word of a wide integer is most often the sign of the low one.
                Use::Integer | Use::Index if instr.dst.len() == 2 && (used_as == Use::Index || rng.bool()) => {
                    i64::from(word(used_as, rng) as i32) as u64
                }
                _ => {
                    words.push(word(used_as.min(Use::Index), rng));
                    continue;
                }
            };
            words.extend([wide as u32, (wide >> 32) as u32]);
        }
        words
    }

    /// Pointers stay as they are, since only those that are made here lead anywhere.
    fn follow_hints(
        &self,
        generated: &mut GeneratedInput,
        point: CodePoint,
        instr: &Instr,
        lane: usize,
        words: &mut [u32],
    ) {
        let Some(hint) = &self.input_seed.hint else { return };
        let turn = *generated.turns.entry((point, lane)).and_modify(|turn| *turn += 1).or_default();
        for (index, word) in words.iter_mut().enumerate().take(instr.dst.len()) {
            let hinted = hint.word((point.function.0, point.index), index, turn);
            let is_pointer = self.usage.use_of(point.function.0 as usize, instr.dst[index & !1]) == Use::Pointer;
            *word = hinted.filter(|_| !is_pointer || instr.dst.len() == 1).unwrap_or(*word);
        }
    }
}

impl Observer for LazyInputs<'_> {
    fn watches(&self, _: &Function, instr: &Instr) -> bool {
        let is_outside =
            |access: &cuvet_ir::Access| matches!(access.space, Space::Global | Space::Generic | Space::Param);
        is_branch(instr)
            || is_write(instr)
            || matches!(&instr.op, Op::Load(access) | Op::Store(access) if is_outside(access))
    }

    fn guard(&self, cx: &mut InstrContext<'_, '_>) {
        if is_branch(cx.instr()) {
            let (holds, branches) = (cx.guard_holds(), &mut self.state.lock().branches);
            branches.extend(
                [(true, holds), (false, cx.lanes() - holds)]
                    .into_iter()
                    .filter(|way| !way.1.is_empty())
                    .map(|way| (cx.point(), way.0)),
            );
        }
    }

    fn before(&self, cx: &mut InstrContext<'_, '_>) {
        let generated = &mut *self.state.lock();
        generated.has_written |= is_write(cx.instr());
        generated.addresses.clear();
        generated.addresses.extend(
            cx.lanes()
                .iter()
                .filter_map(|lane| Some((lane, cx.address(lane)?)))
                .filter(|&(_, address)| self.is_input(address)),
        );
        if let Op::Store(access) = cx.instr().op {
            for at in generated.addresses.iter().flat_map(|&(_, address)| address..address + u64::from(access.bytes)) {
                // What was read there earlier stays part of the input, under a key of its own.
                if let Some(Some(byte)) = generated.bytes.insert(at, None) {
                    generated.bytes.insert(at | OVERWRITTEN, Some(byte));
                }
            }
        }
    }

    fn after(&self, cx: &mut InstrContext<'_, '_>) {
        let (instr, point, generated) = (cx.instr(), cx.point(), &mut *self.state.lock());
        let Op::Load(access) = instr.op else { return };
        for (lane, address) in std::mem::take(&mut generated.addresses) {
            let places = address..address + u64::from(access.bytes);
            if places.clone().any(|at| !generated.bytes.contains_key(&at)) {
                let mut made = self.make(generated, point, instr, address);
                self.follow_hints(generated, point, instr, lane, &mut made);
                places
                    .clone()
                    .zip(made.iter().flat_map(|word| word.to_le_bytes()))
                    .for_each(|(at, byte)| _ = generated.bytes.entry(at).or_insert(Some(byte)));
                if !generated.sources.contains(&point) {
                    generated.sources.push(point);
                }
            }
            replace_loaded(cx, lane, address, |at| generated.bytes[&at]);
        }
    }
}

/// Has the load that `lane` has just made at `address` find these bytes, where there are any.
pub(crate) fn replace_loaded(cx: &mut InstrContext, lane: usize, address: u64, byte_at: impl Fn(u64) -> Option<u8>) {
    let Op::Load(access) = cx.instr().op else { return };
    for word in 0..cx.instr().dst.len() {
        let mut bytes = cx.result(word, lane).to_le_bytes();
        let own = (address..address + u64::from(access.bytes)).skip(4 * word).map(&byte_at);
        bytes.iter_mut().zip(own).for_each(|(byte, own)| *byte = own.unwrap_or(*byte));
        let spare = 32 - 8 * u32::from(access.bytes.min(4));
        let value = u32::from_le_bytes(bytes) << spare;
        cx.set_result(word, lane, if access.signed { (value as i32 >> spare) as u32 } else { value >> spare });
    }
}

const OVERWRITTEN: u64 = 1 << 63;

impl GeneratedInput {
    /// `shape` with this input.
    pub(crate) fn saved_launch(&self, mut shape: SavedLaunch, module: &Module) -> SavedLaunch {
        let input: BTreeMap<u64, u8> =
            self.bytes.iter().filter_map(|(&at, &byte)| Some((at & !OVERWRITTEN, byte?))).collect();
        let pieces = |start: u64, size: u64| {
            let mut pieces: Vec<Piece> = Vec::new();
            input.range(start..start + size).for_each(|(at, &byte)| append(&mut pieces, at - start, &[byte]));
            pieces
        };
        for piece in pieces(cuvet_ir::address_map::PARAM_WINDOW, shape.parameters.len() as u64) {
            shape.parameters[piece.offset as usize..][..piece.bytes.len()].copy_from_slice(&piece.bytes);
        }
        let regions = (0..self.regions).map(region_address);
        shape.allocations = regions
            .map(|address| Allocation { address, size: REGION_BYTES, data: pieces(address, REGION_BYTES) })
            .collect();
        let variables = module.cubin().variables().iter().zip(module.variable_addresses());
        let variables = variables
            .map(|(variable, &address)| Variable { name: variable.name.clone(), data: pieces(address, variable.size) });
        shape.variables = variables.filter(|variable| !variable.data.is_empty()).collect();
        shape
    }

    /// An optimiser drops the load of a parameter that it does not need, and the source level may still follow it.
    pub(crate) fn point_unread_parameters(&mut self, facts: &cuvet_sass::Kernel) {
        for parameter in facts.parameters.iter().filter(|parameter| parameter.size == 8) {
            let start = cuvet_ir::address_map::PARAM_WINDOW + u64::from(parameter.offset);
            if self.bytes.range(start..start + 8).next().is_none() && self.regions < MAX_REGIONS {
                self.bytes.extend((start..).zip((region_address(self.regions) + LEAD_IN).to_le_bytes().map(Some)));
                self.regions += 1;
            }
        }
    }
}

impl GeneratedInput {
    /// In bytes.
    pub(crate) fn size(&self) -> u64 {
        self.bytes.len() as u64
    }
}
