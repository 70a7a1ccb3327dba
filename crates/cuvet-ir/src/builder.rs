//! Writes one function, an origin at a time.

use smallvec::SmallVec;

use crate::pure::{IntOp, MAX_WORDS};
use crate::{
    Attributes, Function, Guard, Instr, Label, Object, ObjectUse, Op, Origin, Pair, Pure, Reg, Sources, Special, Src,
    ValueKind, Variable, VariableRole, tidy,
};

/// Compute into temporaries with [`Builder::value`] and its kin, then [`Builder::assign`] the results last.
/// [`Builder::finish`] removes the moves and unused values that this style leaves.
#[derive(Debug)]
pub struct Builder {
    function: Function,
    labels: Vec<Option<u32>>,
    origin_start: usize,
    guard: Option<Guard>,
    per_warp: bool,
}

impl Builder {
    /// Until the first [`Builder::begin`], code belongs to an origin with no text.
    pub fn new(name: &str) -> Self {
        let function = Function { name: name.into(), origins: vec![Origin::default()], ..Function::default() };
        Builder { function, labels: Vec::new(), origin_start: 0, guard: None, per_warp: false }
    }

    /// Declares `words` consecutive registers and gives the first.
    pub fn variable(&mut self, name: &str, words: u32, kind: ValueKind) -> Reg {
        self.variable_as(VariableRole::Other, name, words, kind)
    }

    pub fn variable_as(&mut self, role: VariableRole, name: &str, words: u32, kind: ValueKind) -> Reg {
        let first = Reg(self.function.register_count);
        self.function.register_count += words;
        self.function.variables.push(Variable { name: name.into(), first, words, kind, role });
        first
    }

    /// Makes `reg` receive the next word of a call's arguments.
    pub fn parameter(&mut self, reg: Reg) {
        self.function.parameters.push(reg);
    }

    pub fn temporary(&mut self) -> Reg {
        self.function.register_count += 1;
        Reg(self.function.register_count - 1)
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(None);
        Label(self.labels.len() as u32 - 1)
    }

    /// Puts `label` before the next instruction.
    pub fn place(&mut self, label: Label) {
        self.labels[label.0 as usize] = Some(self.function.code.len() as u32);
    }

    /// Starts the lowering of another instruction, unguarded and per thread.
    pub fn begin(&mut self, origin: Origin) {
        self.function.origins.push(origin);
        self.origin_start = self.function.code.len();
        (self.guard, self.per_warp) = (None, false);
    }

    /// Those of the present origin.
    pub fn attributes(&mut self) -> &mut Attributes {
        let last = self.function.origins.len() - 1;
        &mut self.function.origins[last].attributes
    }

    /// Records that this origin names `object`.
    pub fn use_object(&mut self, object: Object) {
        self.function.object_uses.push(ObjectUse { origin: self.function.origins.len() as u32 - 1, object });
    }

    /// Guards everything that follows, until the next origin.
    pub fn set_guard(&mut self, guard: Option<Guard>) {
        self.guard = guard;
    }

    pub fn guard(&self) -> Option<Guard> {
        self.guard
    }

    /// Sets [`Instr::per_warp`] for everything that follows, until the next origin.
    pub fn set_per_warp(&mut self, per_warp: bool) {
        self.per_warp = per_warp;
    }

    /// Replaces whatever this origin has emitted with [`Op::Unsupported`], under `guard`.
    pub fn give_up(&mut self, name: &str, guard: Option<Guard>) {
        self.function.code.truncate(self.origin_start);
        (self.guard, self.per_warp) = (guard, false);
        self.effect(Op::Unsupported(name.into()), ());
    }

    pub fn emit(&mut self, op: Op, dst: &[Reg], src: impl Sources) {
        // The rest of this origin must still see the guard's old value.
        if let Some(guard) = self.guard.filter(|guard| dst.contains(&guard.reg)) {
            self.guard = None;
            let copy = self.temporary();
            self.emit(Op::Pure(IntOp::Move.into()), &[copy], guard.reg);
            self.guard = Some(Guard { reg: copy, ..guard });
        }
        let origin = self.function.origins.len() as u32 - 1;
        let (guard, per_warp) = (self.guard, self.per_warp);
        self.function.code.push(Instr { op, guard, per_warp, dst: dst.into(), src: src.words(), origin });
    }

    /// Emits an instruction with no result.
    pub fn effect(&mut self, op: Op, src: impl Sources) {
        self.emit(op, &[], src);
    }

    /// Emits an instruction whose `count` results go to new temporaries.
    pub fn results(&mut self, op: Op, count: usize, src: impl Sources) -> SmallVec<[Src; 4]> {
        let dst: SmallVec<[Reg; 4]> = (0..count).map(|_| self.temporary()).collect();
        self.emit(op, &dst, src);
        dst.into_iter().map(Src::Reg).collect()
    }

    /// The `N` result words of a pure operation, folded if its sources are constants.
    pub fn values<const N: usize>(&mut self, op: impl Into<Pure>, src: impl Sources) -> [Src; N] {
        let (op, src) = (op.into(), src.words());
        assert_eq!(op.arity(), (src.len(), N), "wrong operand count for {op:?}");
        let constants: Option<SmallVec<[u32; 4]>> = src.iter().map(|src| src.imm()).collect();
        if let Some(inputs) = constants.filter(|_| op.divisor_words() == 0) {
            let mut outputs = [0; MAX_WORDS];
            op.evaluate(&inputs, &mut outputs);
            return std::array::from_fn(|word| Src::Imm(outputs[word]));
        }
        let results = self.results(Op::Pure(op), N, &src[..]);
        std::array::from_fn(|word| results[word])
    }

    pub fn value(&mut self, op: impl Into<Pure>, src: impl Sources) -> Src {
        self.values::<1>(op, src)[0]
    }

    pub fn pair(&mut self, op: impl Into<Pure>, src: impl Sources) -> Pair {
        self.values(op, src)
    }

    pub fn special(&mut self, special: Special) -> Src {
        self.results(Op::Special(special), 1, ())[0]
    }

    pub fn assign(&mut self, dst: Reg, src: Src) {
        self.emit(Op::Pure(IntOp::Move.into()), &[dst], src);
    }

    /// Assigns as if all at once, so a source may be one of the destinations.
    pub fn assign_all(&mut self, dst: &[Reg], src: impl Sources) {
        let mut src = src.words();
        assert_eq!(dst.len(), src.len(), "each destination needs one source");
        for (index, word) in src.iter_mut().enumerate() {
            if word.reg().is_some_and(|reg| dst[..index].contains(&reg)) {
                *word = self.value(IntOp::Move, *word);
            }
        }
        for (&dst, src) in dst.iter().zip(src) {
            self.assign(dst, src);
        }
    }

    /// A thread that runs off the end of the code, or jumps to a label that was never placed, is unsupported.
    pub fn finish(mut self) -> Function {
        let end = self.function.code.len() as u32;
        self.begin(Origin::default());
        self.effect(Op::Unsupported("a jump outside the function's code".into()), ());
        for instr in &mut self.function.code {
            instr.op.retarget(|label| Label(self.labels[label.0 as usize].unwrap_or(end)));
        }
        tidy::tidy(&mut self.function);
        self.function
    }
}
