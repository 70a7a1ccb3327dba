//! Writes a generated case as IR.

use super::*;

impl Case {
    pub(crate) fn program(&self) -> Program {
        let callees = self.callees.iter().map(|body| Writer::callee(self, body));
        Program {
            functions: [Writer::kernel(self)].into_iter().chain(callees).collect(),
            function_pointers: vec![(16, FunctionId(1)), (17, FunctionId(2))],
            static_shared_end: BLOCK_BYTES,
            ..Program::default()
        }
    }
}

/// Writes one function of a case.
struct Writer<'a> {
    case: &'a Case,
    asm: Asm,
    variables: [Reg; VARIABLES],
    is_kernel: bool,
    /// The places that the kernel stores to. It reads them all at its end, so that no store goes unchecked.
    stored: Vec<Location>,
}

impl<'a> Writer<'a> {
    fn new(case: &'a Case, is_kernel: bool) -> Self {
        let mut asm = Asm::new();
        Writer { case, variables: [(); VARIABLES].map(|()| asm.variable()), asm, is_kernel, stored: Vec::new() }
    }

    fn callee(case: &'a Case, body: &[Statement]) -> Function {
        let mut writer = Writer::new(case, false);
        let stack_pointer = writer.asm.variable();
        [stack_pointer].into_iter().chain(writer.variables).for_each(|reg| writer.asm.ir.parameter(reg));
        writer.block(body);
        writer.leave();
        writer.asm.finish()
    }

    fn kernel(case: &'a Case) -> Function {
        let mut writer = Writer::new(case, true);
        let (v, index) = (writer.variables, writer.operand(Operand::Index));
        let [x, y, block] =
            [Special::ThreadId(Axis::X), Special::ThreadId(Axis::Y), BLOCK].map(|id| writer.asm.special(id));
        writer.asm.set(v[0], IntOp::Add, (block, 3));
        writer.asm.set(v[1], IntOp::Move, x);
        writer.asm.set(v[2], IntOp::MulAdd, (y, 5, u32::MAX - 6));
        writer.asm.set(v[3], IntOp::LessUnsigned, (index, 37));
        let input = Location { pattern: Pattern::ReadOnly(Operand::Index), ..Location::plain(Space::Global, 8) };
        writer.load(&v[4..6], input);
        writer.asm.set(v[6], BitOp::And, (v[4], 1));
        writer.asm.set(v[7], IntOp::Move, 2);
        writer.block(&case.body);
        writer.write_output();
        if let Some((mistake, location, stores)) = case.mistake {
            writer.make_mistake(mistake, location, stores);
        }
        writer.asm.finish()
    }

    /// Stores the variables, and a digest of the memory that the test cannot see.
    fn write_output(&mut self) {
        self.asm.barrier(0);
        let (index, digest) = (self.operand(Operand::Index), self.asm.value(IntOp::Move, 0));
        let mut reads: Vec<_> = std::mem::take(&mut self.stored).into_iter().map(|at| self.address_of(at)).collect();
        let counters = Location::plain(Space::Shared, 32);
        reads.extend((0..REDUCTIONS.len() as u32).map(|op| self.address(counters, COUNTERS + 32 * op, Src::ZERO, 0)));
        for (access, address) in reads {
            let words: Vec<Reg> = (0..access.data_words()).map(|_| self.asm.variable()).collect();
            self.asm.emit(Op::Load(access), &words, &address[..]);
            words.into_iter().for_each(|word| self.asm.set(digest, IntOp::MulAdd, (digest, 31, word)));
        }
        for (word, value) in (0..).zip(self.variables.into_iter().chain([digest])) {
            let (access, address) = self.address(Location::plain(Space::Global, 4), OUTPUT + 4 * word, index, 64);
            self.asm.emit(Op::Store(access), &[], (&address[..], value));
        }
    }

    fn make_mistake(&mut self, mistake: Mistake, location: Location, stores: bool) {
        let (threads, bytes) = (self.case.block.count() as u32, u32::from(location.bytes));
        let (index, block) = (self.operand(Operand::Index), self.asm.special(BLOCK));
        let (victim, error) = match mistake {
            Mistake::Misaligned(victim) => (victim % threads, bytes / 2),
            Mistake::PastTheEnd => (threads - 1, 0),
            Mistake::Wild(victim) => (victim % threads, 1 << 20),
        };
        let is_victim = self.asm.value(IntOp::Equal, (index, victim));
        let (access, address) = match (location.space, mistake) {
            (Space::Local, Mistake::PastTheEnd) => self.address(location, 0, is_victim.into(), 64),
            (Space::Local, _) => self.address(location, 0, is_victim.into(), error),
            (_, Mistake::PastTheEnd) => self.address(location, BLOCK_BYTES - victim * bytes, index, bytes),
            _ => {
                let error = self.asm.value(IntOp::Mul, (is_victim, error));
                let offset = self.asm.value(IntOp::MulAdd, (index, bytes, error));
                self.address(location, BLOCK_BYTES - 32 * SLOTS, offset.into(), 1)
            }
        };
        let (is_last, data) =
            (self.asm.value(IntOp::Equal, (block, self.case.grid.x - 1)), self.run_of(0, access.data_words()));
        self.asm.when(is_last, true, |asm| match stores {
            true => asm.emit(Op::Store(access), &[], (&address[..], &data[..])),
            false => asm.emit(Op::Load(access), &data, &address[..]),
        });
    }

    /// `count` variables from `first` on, wrapping round.
    fn run_of(&self, first: usize, count: usize) -> Vec<Reg> {
        self.variables.into_iter().cycle().skip(first).take(count).collect()
    }

    fn operand(&mut self, operand: Operand) -> Src {
        match operand {
            Operand::Variable(index) => self.variables[index].into(),
            Operand::Constant(value) => Src::Imm(value),
            Operand::Special(special) => self.asm.special(special).into(),
            Operand::Index => self.linear_index(self.case.block.x),
        }
    }

    fn linear_index(&mut self, pitch: u32) -> Src {
        let [x, y, z] = Axis::ALL.map(|axis| self.asm.special(Special::ThreadId(axis)));
        let row = self.asm.value(IntOp::MulAdd, (z, self.case.block.y, y));
        self.asm.value(IntOp::MulAdd, (row, pitch, x)).into()
    }

    fn masked(&mut self, operand: Operand, mask: u32) -> Reg {
        let value = self.operand(operand);
        self.asm.value(BitOp::And, (value, mask))
    }

    fn condition(&mut self, Condition(op, operands): Condition) -> Reg {
        let operands = operands.map(|operand| self.operand(operand));
        self.asm.value(op, operands)
    }

    fn address_of(&mut self, at: Location) -> (Access, Vec<Src>) {
        let bytes = u32::from(at.bytes);
        let (start, index, stride) = match (at.pattern, at.space) {
            (Pattern::Cell(offset), Space::Local) => (offset / bytes * bytes, Src::ZERO, 0),
            (Pattern::ReadOnly(index), Space::Local) => (0, self.masked(index, 64 / bytes - 1).into(), bytes),
            (_, Space::Local) => (0, self.masked(Operand::Index, 1).into(), bytes),
            (Pattern::Cell(offset), _) => (CELLS + offset / bytes * bytes, self.operand(Operand::Index), 64),
            (Pattern::Dense, _) => (DENSE + bytes * SLOTS, self.operand(Operand::Index), bytes),
            (Pattern::Rows, _) => (ROWS + bytes * SLOTS, self.linear_index(self.case.block.x + 1), bytes),
            (Pattern::ReadOnly(index @ (Operand::Special(_) | Operand::Index)), _) => {
                (READ_ONLY, self.operand(index), bytes)
            }
            (Pattern::ReadOnly(index), _) => (READ_ONLY, self.masked(index, SLOTS - 1).into(), bytes),
        };
        self.address(at, start, index, stride)
    }

    /// The access at `start + index * stride` in the block's layout, or in the top 64 bytes of the thread's stack.
    fn address(&mut self, at: Location, start: u32, mut index: Src, stride: u32) -> (Access, Vec<Src>) {
        if at.is_opaque {
            let reversed = self.asm.value(BitOp::Reverse, index);
            index = self.asm.value(BitOp::Reverse, reversed).into();
        }
        let space = if at.is_generic { Space::Generic } else { at.space };
        let access = Access { signed: at.signed, ..Access::new(space, at.bytes, at.offset) };
        let wide = Op::Pure(LongOp::MulAddWideUnsigned.into());
        let base = match at.space {
            Space::Shared => Src::pair(SHARED_WINDOW),
            Space::Local => Src::pair(LOCAL_WINDOW + u64::from(STACK_TOP - 64)),
            _ => {
                let (buffer, block) = (self.asm.buffer(), self.asm.special(BLOCK));
                self.asm.results(wide.clone(), (block, BLOCK_BYTES, buffer)).map(Src::Reg)
            }
        };
        let displacement = Src::pair((i64::from(start) - i64::from(at.offset)) as u64);
        let first: [Reg; 2] = self.asm.results(Op::Pure(LongOp::Add.into()), (base, displacement));
        let address: [Reg; 2] = self.asm.results(wide, (index, stride, first));
        (access, sources(&address[..space.address_words()]))
    }

    fn load(&mut self, to: &[Reg], from: Location) {
        let (access, address) = self.address_of(from);
        self.asm.emit(Op::Load(access), to, &address[..]);
    }

    fn leave(&mut self) {
        match self.is_kernel {
            true => self.asm.emit(Op::Exit, &[], ()),
            false => self.asm.emit(Op::Return, &[], &self.variables[..4]),
        }
    }

    fn block(&mut self, statements: &[Statement]) {
        statements.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &Statement) {
        match *statement {
            Statement::Pure(op, to, from) => {
                let (reads, writes) = op.arity();
                let from: Vec<Src> = from[..reads].iter().map(|&operand| self.operand(operand)).collect();
                self.asm.emit(Op::Pure(op), &self.run_of(to, writes), &from[..]);
            }
            Statement::Index(to, sign, index, shift, base) => {
                // One origin with temporaries, as lowering makes it.
                let (index, base, to) = (self.operand(index), self.run_of(base, 2), self.run_of(to, 2));
                let copy = self.asm.value(IntOp::Move, index);
                let wide = self.asm.ir.widen(sign, copy.into());
                let scaled = self.asm.ir.pair(LongOp::ShiftLeft, (wide, shift));
                let sum = self.asm.ir.pair(LongOp::Add, (scaled, &base[..]));
                self.asm.ir.assign_all(&to, sum);
            }
            Statement::Load(to, from) => self.load(&self.run_of(to, usize::from(from.bytes).div_ceil(4)), from),
            Statement::Store(mut to, from) => {
                if matches!(to.pattern, Pattern::ReadOnly(_)) && to.space != Space::Local {
                    to.pattern = Pattern::Cell(0);
                }
                let (access, address) = self.address_of(to);
                let data = self.run_of(from, access.data_words());
                self.asm.emit(Op::Store(access), &[], (&address[..], &data[..]));
                self.stored.push(to);
            }
            Statement::Reduce(op, at, [pick, term]) => {
                let (words, pick, term) = (REDUCTIONS[op].arity().1, self.masked(pick, 3), self.operand(term));
                let at = at.for_atomic(4 * words as u8);
                let (access, address) = self.address(at, COUNTERS + 32 * op as u32, pick.into(), 8);
                let op = Op::Atomic(access, Update::everywhere(REDUCTIONS[op]));
                self.asm.emit(op, &[], (&address[..], &[term; 2][..words]));
            }
            Statement::Ticket(to, at, term) => {
                let (index, term) = (self.operand(Operand::Index), self.operand(term));
                let (access, address) = self.address(at.for_atomic(4), TICKETS, index, 4);
                let op = Op::Atomic(access, Update::everywhere(IntOp::Add));
                self.asm.emit(op, &[self.variables[to]], (&address[..], term));
            }
            Statement::Call(to, pick) => {
                let (results, arguments) = (self.run_of(to, 4), (STACK_TOP - 64, self.variables));
                let Some(pick) = pick else {
                    return self.asm.emit(Op::Call(Callee::Direct(FunctionId(2))), &results, arguments);
                };
                let pick = self.masked(pick, 1);
                let pointer = self.asm.value(IntOp::Add, (pick, 16));
                self.asm.emit(Op::Call(Callee::Indirect), &results, (pointer, 0, arguments));
            }
            Statement::Leave(operand, key) => {
                let value = self.masked(operand, 7);
                let leaves = self.asm.value(IntOp::Equal, (value, key));
                self.guarded(leaves, true, Self::leave);
            }
            Statement::Guarded(reg, holds, ref inner) => {
                // The statement may write the variable before its last instruction.
                let guard = self.asm.value(IntOp::Move, self.variables[reg]);
                self.guarded(guard, holds, |writer| writer.statement(inner));
            }
            Statement::If { condition, converges, ref then, ref otherwise } => {
                let (holds, second, end) = (self.condition(condition), self.asm.ir.label(), self.asm.ir.label());
                // A lane that returns from a function stays a member, so only the kernel has these barriers.
                let begin = |asm: &mut Asm| asm.results::<1>(Op::Converge(Convergence::Begin), ());
                let handle = (converges && self.is_kernel).then(|| begin(&mut self.asm));
                self.asm.when(holds, false, |asm| asm.jump(second));
                self.block(then);
                self.asm.jump(end);
                self.asm.ir.place(second);
                self.block(otherwise);
                self.asm.ir.place(end);
                handle.into_iter().for_each(|handle| self.asm.emit(Op::Converge(Convergence::Wait), &[], handle));
            }
            Statement::Switch(key, ref cases) => {
                let (key, labels) = (self.masked(key, 3), [(); 3].map(|()| self.asm.ir.label()));
                self.asm.emit(Op::Switch((0..4).map(|key| (key, labels[key as usize % 3])).collect()), &[], key);
                // Each case falls through to the next.
                for (label, body) in labels.into_iter().zip([&cases[0][..], &cases[1], &[]]) {
                    self.asm.ir.place(label);
                    self.block(body);
                }
            }
            Statement::Loop(count, ref body) => {
                let (left, top) = (self.masked(count, 3), self.asm.here());
                self.block(body);
                self.asm.set(left, IntOp::Sub, (left, 1));
                let goes_on = self.asm.value(IntOp::LessSigned, (0, left));
                self.asm.when(goes_on, true, |asm| asm.jump(top));
            }
            Statement::Barrier(BarrierKind::Sync, ..) => self.asm.barrier(1),
            Statement::Barrier(kind, to, vote) => {
                let vote = self.masked(vote, 1);
                self.asm.emit(Op::Barrier(kind), &[self.variables[to]], (2, 0, vote));
            }
            Statement::Exchange(to, [value, other]) => {
                let (at, index, value) =
                    (Location::plain(Space::Shared, 4), self.operand(Operand::Index), self.operand(value));
                let (access, address) = self.address(at, EXCHANGE, index, 4);
                self.asm.emit(Op::Store(access), &[], (&address[..], value));
                self.asm.barrier(0);
                let other = self.operand(other);
                let other = self.asm.value(IntOp::Add3, (other, index, 33));
                let other = self.asm.value(IntOp::Rem(Sign::Unsigned), (other, self.case.block.count() as u32));
                let (access, address) = self.address(at, EXCHANGE, other.into(), 4);
                self.asm.emit(Op::Load(access), &[self.variables[to]], &address[..]);
                self.asm.barrier(0);
            }
            Statement::Warp(op, to, from, among) => {
                let [value, lane] = from.map(|operand| self.operand(operand));
                let (inputs, results) = match op {
                    WarpOp::Shuffle(ShuffleMode::Up) => (vec![value, lane, Src::ZERO], self.run_of(to, 2)),
                    WarpOp::Shuffle(_) => (vec![value, lane, Src::Imm(31)], self.run_of(to, 2)),
                    _ => (vec![value], self.run_of(to, 1)),
                };
                let Some(among) = among else {
                    return self.asm.emit(Op::SyncedWarp(op), &results, (u32::MAX, &inputs[..]));
                };
                let takes_part = self.condition(among);
                let [members] = self.asm.results(Op::SyncedWarp(WarpOp::Ballot), (u32::MAX, takes_part));
                self.asm.only_if(takes_part, |asm| asm.emit(Op::SyncedWarp(op), &results, (members, &inputs[..])));
            }
        }
    }

    fn guarded(&mut self, reg: Reg, holds: bool, body: impl FnOnce(&mut Self)) {
        self.asm.guard = Some(cuvet_ir::Guard { reg, negated: !holds });
        body(self);
        self.asm.guard = None;
    }
}

impl Location {
    fn plain(space: Space, bytes: u8) -> Location {
        Location {
            space,
            is_generic: false,
            bytes,
            signed: false,
            pattern: Pattern::Dense,
            is_opaque: false,
            offset: 0,
        }
    }

    fn for_atomic(self, bytes: u8) -> Location {
        Location {
            space: if self.space == Space::Local { Space::Shared } else { self.space },
            bytes,
            signed: false,
            ..self
        }
    }
}
