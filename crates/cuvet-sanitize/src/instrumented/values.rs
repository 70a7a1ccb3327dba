//! Which registers and words of the stack are constants, and which object each points to.
//!
//! This is optimistic, flow-insensitive propagation. That loses little, since each inlined call has its own registers and
//! its own words. It says nothing of a read that comes before every write: [`super::definedness`] traps those.

use std::collections::BTreeSet;
use std::ops::Range;

use cuvet_ir::address_map::{LOCAL_WINDOW, STACK_TOP, window_of};
use cuvet_ir::pure::{IntOp, MAX_WORDS};
use cuvet_ir::{Access, Function, Instr, Op, Pure, Reg, Space, Src};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::body::{Body, Call, Place};
use super::filter::AccessBounds;
use crate::LaunchContext;
use crate::initcheck::{variable_at, variables_in_frame};
use crate::log::access_of;
use crate::provenance::{Bounds, Pointer, keeps_low_bits, takes_address, transfer};

/// A round follows any chain of assignments that runs forward, and one link of one that runs backward.
const MOST_ROUNDS: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
struct Value {
    constant: Option<u32>,
    /// An index into the objects.
    pointer: Pointer<usize>,
}

const UNKNOWN: Value = Value { constant: None, pointer: Pointer::No };

impl Value {
    fn join(self, other: Value) -> Value {
        Value {
            constant: self.constant.filter(|_| self.constant == other.constant),
            pointer: if self.pointer == other.pointer { self.pointer } else { Pointer::Mixed },
        }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Object {
    /// Generic addresses.
    range: Range<u64>,
    /// The call whose frame it is in.
    owner: Option<usize>,
    /// For a whole frame, the offsets at which its variables start.
    starts: Vec<u64>,
}

/// A byte of one call's frame, by its generic address.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct StackByte {
    pub(super) call: usize,
    pub(super) address: u64,
}

impl StackByte {
    /// The first byte of the word that is `count` words after its own.
    pub(super) fn word(self, count: usize) -> StackByte {
        StackByte { address: (self.address & !3) + 4 * count as u64, ..self }
    }
}

/// What an access reaches.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Stack(StackByte),
    /// Some place in this object, unless it leaves it.
    Within(usize),
    Anywhere,
    /// It may be an error that only initcheck could show.
    Doubtful,
}

#[derive(Default)]
pub(super) struct Values {
    /// `None` until a write has been seen.
    registers: Vec<Option<Value>>,
    words: FxHashMap<StackByte, Value>,
    objects: Vec<Object>,
    object_numbers: FxHashMap<Object, usize>,
    /// By call, its variables that are accessed at varying places. They stay in memory.
    indexed: FxHashMap<usize, FxHashSet<Range<u64>>>,
    /// The words that hold a pointer. They are promoted even so, on the guess that only an array beside them is indexed.
    pointer_words: BTreeSet<StackByte>,
    /// By origin, for each access whose address has a value. With it comes whether it may store a pointer.
    targets: FxHashMap<u32, (Target, bool)>,
    has_changed: bool,
}

impl Values {
    /// `None` if it takes too long.
    pub(super) fn find(context: &LaunchContext, body: &Body) -> Option<Values> {
        let mut values = Values { registers: vec![None; body.registers.len()], ..Values::default() };
        for _ in 0..MOST_ROUNDS {
            for instr in &body.code {
                Visit { context, body, values: &mut values, instr, place: body.places[instr.origin as usize] }.run();
            }
            if !std::mem::take(&mut values.has_changed) {
                return Some(values);
            }
        }
        None
    }

    pub(super) fn constant(&self, reg: Reg) -> Option<u32> {
        self.registers.get(reg.0 as usize).copied()??.constant
    }

    /// With whether the access may store a pointer.
    pub(super) fn target(&self, access: &Instr) -> (Target, bool) {
        self.targets.get(&access.origin).copied().unwrap_or((Target::Doubtful, false))
    }

    pub(super) fn has_variables_in_memory(&self, call: usize) -> bool {
        self.indexed.contains_key(&call)
    }

    pub(super) fn is_in_memory(&self, word: StackByte) -> bool {
        let overlaps = |range: &Range<u64>| range.start < word.address + 4 && word.address < range.end;
        self.indexed.get(&word.call).is_some_and(|ranges| ranges.iter().any(overlaps))
            && !self.pointer_words.contains(&word)
    }

    /// Where an access at a varying place of an object may go.
    pub(super) fn bounds(&self, object: usize) -> AccessBounds {
        let Object { range, owner, .. } = &self.objects[object];
        let words = owner.iter().flat_map(|&call| {
            self.pointer_words
                .range(StackByte { call, address: range.start & !3 }..StackByte { call, address: range.end })
        });
        AccessBounds { range: range.clone(), holes: words.map(|word| word.address).collect() }
    }

    fn intern(&mut self, object: Object) -> usize {
        *self.object_numbers.entry(object).or_insert_with_key(|object| {
            self.objects.push(object.clone());
            self.objects.len() - 1
        })
    }
}

/// One instruction's turn. Each step gives `None` if a value that it needs is not yet known.
struct Visit<'a> {
    context: &'a LaunchContext<'a>,
    body: &'a Body,
    values: &'a mut Values,
    instr: &'a Instr,
    place: Place,
}

impl<'a> Visit<'a> {
    fn run(mut self) {
        match self.instr.op {
            Op::Pure(op) => _ = self.compute(op),
            Op::EndLifetime { offset, bytes } => _ = self.end_lifetime(offset, bytes),
            ref op if let Some((access, _)) = access_of(op) => _ = self.access(access),
            _ => self.instr.dst.iter().for_each(|&reg| self.write(reg, UNKNOWN)),
        }
    }

    fn read(&self, src: Src) -> Option<Value> {
        let Some(reg) = src.reg() else { return Some(Value { constant: src.imm(), ..UNKNOWN }) };
        let value = self.values.registers[reg.0 as usize]?;
        let has_returned = |owner: usize| !(owner..self.body.calls[owner].end).contains(&self.place.call);
        let dangles =
            matches!(value.pointer, Pointer::To(to) if self.values.objects[to].owner.is_some_and(has_returned));
        Some(if dangles { Value { pointer: Pointer::Mixed, ..value } } else { value })
    }

    fn write(&mut self, reg: Reg, value: Value) {
        let known = &mut self.values.registers[reg.0 as usize];
        let joined = Some(known.map_or(value, |known| known.join(value)));
        self.values.has_changed |= std::mem::replace(known, joined) != joined;
    }

    /// The instruction as it was before inlining, with its function.
    fn original(&self) -> Option<(&'a Function, &'a Instr)> {
        let (point, kernel) = (self.place.point?, self.context.kernel);
        Some((&kernel.program().functions[point.function.0 as usize], kernel.instr(point)))
    }

    fn compute(&mut self, op: Pure) -> Option<()> {
        let sources: SmallVec<[Value; 4]> = self.instr.src.iter().map(|&src| self.read(src)).collect::<Option<_>>()?;
        let inputs: Option<SmallVec<[u32; MAX_WORDS]>> = sources.iter().map(|source| source.constant).collect();
        let mut results = [0; MAX_WORDS];
        inputs.iter().for_each(|inputs| op.evaluate(inputs, &mut results));
        let pointer = match op {
            Pure::Int(IntOp::Select) => sources[1].join(sources[2]).pointer,
            _ if keeps_low_bits(self.instr) => Pointer::No,
            _ => match transfer(op, |word| sources[word].pointer) {
                Pointer::To(object) => Pointer::To(self.variable_in_frame(object)),
                other => other,
            },
        };
        for (word, &reg) in self.instr.dst.iter().enumerate() {
            let pointer = self.address_taken(word).unwrap_or(if word == 0 { pointer } else { Pointer::No });
            self.write(reg, Value { constant: inputs.is_some().then_some(results[word]), pointer });
        }
        Some(())
    }

    /// The object whose address the instruction puts in one of its results.
    fn address_taken(&mut self, word: usize) -> Option<Pointer<usize>> {
        let (function, instr) = self.original()?;
        let used = function.object_uses.binary_search_by_key(&instr.origin, |used| used.origin).ok()?;
        let (object, reg) = (&function.object_uses[used].object, instr.dst[word]);
        function.variable_of(reg).filter(|variable| variable.first == reg && takes_address(function, instr))?;
        let first = self.body.calls[self.place.call].first_register;
        let Some(frame) = object.frame.map_or(Some(0), |frame| self.values.constant(first.plus(frame.0))) else {
            return Some(Pointer::Mixed);
        };
        let mut range = Bounds::of_object(self.context, object, frame.into())?.range;
        // Dynamic shared memory has a size for each launch, and the filter knows where that ends.
        if object.size.is_none() {
            range.end = window_of(range.start) + u64::from(u32::MAX);
        }
        let owner = (object.space == Space::Local).then_some(self.place.call);
        let starts = owner.map(|_| variables_in_frame(self.context, function, &object.name)).unwrap_or_default();
        Some(Pointer::To(self.values.intern(Object { range, owner, starts })))
    }

    fn variable_in_frame(&mut self, object: usize) -> usize {
        let Object { range, owner, starts } = &self.values.objects[object];
        let offset = self.original().and_then(|(function, instr)| function.attributes_of(instr).frame_offset);
        let Some(range) = offset.and_then(|offset| variable_at(range, starts, offset)) else { return object };
        self.values.intern(Object { range, owner: *owner, starts: Vec::new() })
    }

    fn access(&mut self, access: &Access) -> Option<()> {
        let (address, data) = self.instr.src.split_at(access.space.address_words());
        let target = self.target(access, self.read(address[0])?, self.read(*address.last()?)?);
        let data: SmallVec<[Option<Value>; 4]> = data.iter().map(|&src| self.read(src)).collect();
        if let (Target::Stack(first), 8..) = (target, access.bytes) {
            let pointers = (0..data.len()).filter(|&count| data[count].is_some_and(|word| word.pointer != Pointer::No));
            for count in pointers.flat_map(|count| [count & !1, count | 1]) {
                self.values.has_changed |= self.values.pointer_words.insert(first.word(count));
            }
        }
        let word = |values: &Values, count| match target {
            Target::Stack(first) => Some(first.word(count)).filter(|&word| !values.is_in_memory(word)),
            _ => None,
        };
        for (count, &value) in data.iter().enumerate() {
            let Some((word, value)) = word(self.values, count).zip(value) else { continue };
            let value = if access.bytes < 4 { UNKNOWN } else { value };
            let joined = self.values.words.get(&word).map_or(value, |known| known.join(value));
            self.values.has_changed |= self.values.words.insert(word, joined) != Some(joined);
        }
        for (count, &reg) in self.instr.dst.iter().enumerate() {
            let word = word(self.values, count).filter(|_| access.bytes >= 4);
            let value = word.map_or(Some(UNKNOWN), |word| self.values.words.get(&word).copied());
            value.into_iter().for_each(|value| self.write(reg, value));
        }
        let stores_pointer = data.iter().flatten().any(|value| value.pointer != Pointer::No);
        self.values.targets.insert(self.instr.origin, (target, stores_pointer));
        Some(())
    }

    fn end_lifetime(&mut self, offset: u32, bytes: u32) -> Option<()> {
        let address =
            self.read(self.instr.src[0])?.constant.map(|frame| LOCAL_WINDOW + u64::from(frame.wrapping_add(offset)));
        let first = address
            .and_then(|address| Some(StackByte { call: self.owner(address..address + u64::from(bytes))?, address }));
        self.values.targets.insert(self.instr.origin, (first.map_or(Target::Doubtful, Target::Stack), false));
        Some(())
    }

    fn target(&mut self, access: &Access, low: Value, high: Value) -> Target {
        let high = match access.space {
            Space::Local => Some(LOCAL_WINDOW),
            Space::Generic => high.constant.map(|high| u64::from(high) << 32),
            _ => None,
        };
        let fixed =
            high.zip(low.constant).map(|(high, low)| (high | u64::from(low)).wrapping_add_signed(access.offset.into()));
        let object = match low.pointer {
            Pointer::No => None,
            Pointer::To(object) => Some(&self.values.objects[object]),
            Pointer::Mixed => return Target::Doubtful,
        };
        let Some(address) = fixed.filter(|&address| window_of(address) == LOCAL_WINDOW) else {
            let (Some(Object { range, owner, .. }), Pointer::To(number)) = (object, low.pointer) else {
                return Target::Anywhere;
            };
            if let Some(owner) = owner {
                self.values.has_changed |= self.values.indexed.entry(*owner).or_default().insert(range.clone());
            }
            return Target::Within(number);
        };
        let bytes = address..address + u64::from(access.bytes);
        let is_inside = object.is_none_or(|object| object.range.start <= bytes.start && bytes.end <= object.range.end);
        let is_plain = is_inside && address.is_multiple_of(access.bytes.into()) && !self.instr.op.is_atomic();
        let owner = self.owner(bytes).filter(|_| is_plain);
        owner.map_or(Target::Doubtful, |call| Target::Stack(StackByte { call, address }))
    }

    /// The call under way whose frame has these generic addresses.
    fn owner(&self, bytes: Range<u64>) -> Option<usize> {
        let generic = |pointer: Src| Some(LOCAL_WINDOW + u64::from(self.read(pointer)?.constant?));
        let limit = (LOCAL_WINDOW + u64::from(STACK_TOP)).saturating_sub(self.context.limits().reference_stack);
        let mut call = self.place.call;
        loop {
            let Call { top, bottom, caller, .. } = self.body.calls[call];
            if bytes.end <= generic(top)? {
                return (bytes.start >= bottom.map_or(Some(0), generic)?.max(limit)).then_some(call);
            }
            call = caller?;
        }
    }
}
