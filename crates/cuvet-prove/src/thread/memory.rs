//! Accesses. Those of constant memory are functions of the address, and the stack is made of registers. The others
//! are effects, one for each word.

use cuvet_ir::address_map::{DEVICE, LOCAL_WINDOW, PARAM_WINDOW, SHARED_WINDOW, STACK_TOP, is_shared};
use cuvet_ir::pure::BitOp;
use cuvet_ir::{Access, Instr, Op, Order, Space};

use super::Thread;
use super::registers::STACK_WORDS;
use crate::effect::{Kind, Place};
use crate::graph::Target;
use crate::terms::{Condition, Dependence, Operator, Term, Words};
use crate::{Level, Obstacle};

/// How many words an index may choose from, in the stack or in a table.
const MAX_CHOICES: usize = 256;

impl Thread<'_, '_> {
    pub(super) fn access(&mut self, instr: &Instr, operands: &[Term], condition: Condition) -> Result<Words, Obstacle> {
        let (Op::Load(access) | Op::Store(access) | Op::Atomic(access, _)) = instr.op else { return Ok(Words::new()) };
        let bank = self.cx.constant_bank.clone();
        let ((base, data), terms) = (operands.split_at(access.space.address_words()), &mut self.cx.terms);
        let base = if let [low, high] = *base { terms.join(low, high) } else { base[0] };
        let mut address = terms.with_constant(Operator::Add, base, access.offset as u128);
        let has_base = !terms.addends(address, 1 << 32).is_empty();
        let (space, generic) = match access.space {
            Space::Generic | Space::Global if !has_base && bank.contains(&(terms.offset_of(address) as u64)) => {
                address = terms.with_constant(Operator::Sub, address, bank.start.into());
                (Space::Constant, Some(address))
            }
            Space::Generic => (self.space_of(address), Some(address)),
            space => (space, None),
        };
        let address = self.cx.terms.slice(address, 0, 32 * space.address_words() as u32);
        let access = Access { space, ..access };
        if !matches!(space, Space::Global | Space::Generic | Space::Shared) {
            self.require_aligned(address, access.bytes, condition);
            let window = match space {
                Space::Local => LOCAL_WINDOW,
                Space::Param => PARAM_WINDOW,
                _ => 0,
            };
            generic.into_iter().for_each(|generic| self.require_in_window(generic, window, condition));
        }
        let words = match (&instr.op, space) {
            (_, Space::Global | Space::Generic | Space::Shared) => {
                self.shared_access(instr, access, address, generic, data, condition)?
            }
            (Op::Load(_), _) => (0..access.data_words())
                .map(|word| self.own_word(access, address, word, condition))
                .collect::<Result<_, _>>()?,
            (Op::Store(_), Space::Local) => {
                self.store_local(access, address, data, condition).map(|()| Words::new())?
            }
            _ => return Err(Obstacle::Unsupported("an atomic on local memory, or a store to a parameter".into())),
        };
        let bits = 8 * u32::from(access.bytes.min(4));
        Ok(words.into_iter().map(|word| self.cx.terms.field(word, 0, bits, access.signed)).collect())
    }

    /// The window into which a generic address is an offset.
    fn space_of(&mut self, address: Term) -> Space {
        let window = (self.cx.terms.offset_of(address) as u64).wrapping_add(1 << 31) >> 32 << 32;
        let has_other_base = !self.cx.terms.addends(address, 1 << 32).is_empty();
        match window {
            SHARED_WINDOW if !has_other_base => Space::Shared,
            PARAM_WINDOW if !has_other_base => Space::Param,
            LOCAL_WINDOW => Space::Local,
            _ if !has_other_base && DEVICE.contains(&window) => Space::Global,
            _ => Space::Generic,
        }
    }

    fn require(&mut self, holds: Condition, condition: Condition) {
        let fails = self.cx.terms.logic.without(condition, holds);
        self.go(Target::Nowhere, fails);
    }

    fn require_aligned(&mut self, address: Term, bytes: u8, condition: Condition) {
        let rest = self.cx.terms.with_constant(Operator::And, address, u128::from(bytes) - 1);
        let is_aligned = self.cx.terms.within(rest, 0, 1);
        self.require(is_aligned, condition);
    }

    fn require_in_window(&mut self, generic: Term, window: u64, condition: Condition) {
        let high = self.cx.terms.slice(generic, 32, 32);
        let is_inside = self.cx.terms.within(high, (window >> 32).into(), 1);
        self.require(is_inside, condition);
    }

    fn shared_access(
        &mut self,
        instr: &Instr,
        access: Access,
        address: Term,
        generic: Option<Term>,
        data: &[Term],
        condition: Condition,
    ) -> Result<Words, Obstacle> {
        let is_mbarrier = matches!(instr.op, Op::Atomic(_, update) if update.is_mbarrier());
        if let Some(scope) =
            access.order.scope().filter(|_| self.level == Level::Ptx && access.order.releases() && !is_mbarrier)
        {
            self.effect(Kind::Fence(Order::Release(scope)), condition, &[], 0)?;
        }
        // Nothing is left to compare of a generic address of the SASS whose high word is the window's.
        let is_in_window =
            |it: &Term| <[u128; 2]>::from(self.cx.terms.bounds(*it)).into_iter().all(|bound| is_shared(bound as u64));
        let generic = generic.filter(|generic| self.level == Level::Ptx || !is_in_window(generic));
        let whole = Place { access, start: 0, bytes: access.bytes, generic };
        if let Op::Atomic(_, update) = instr.op {
            return self.effect(
                Kind::Atomic(whole, update),
                condition,
                &[&[address], data].concat(),
                access.data_words(),
            );
        }
        let mut effects = Vec::new();
        for (word, start) in (0..access.bytes).step_by(4).enumerate() {
            let terms = &mut self.cx.terms;
            let generic = generic.map(|generic| terms.with_constant(Operator::Add, generic, start.into()));
            let (place, address) = (
                Place { start, bytes: access.bytes.min(4), generic, ..whole },
                terms.with_constant(Operator::Add, address, start.into()),
            );
            effects.push(match data.get(word) {
                Some(&value) => {
                    let ((defined, value), undefined) = (self.cx.defined_part(value), self.cx.undefined);
                    let value = self.cx.terms.field(value, 0, 8 * u32::from(place.bytes), false);
                    let value = self.cx.terms.select(defined, value, undefined);
                    self.describe(Kind::Store(place), condition, &[address, value], 0)?
                }
                None => self.describe(Kind::Load(place), condition, &[address], 1)?,
            });
        }
        self.listener.effects(self.cx, effects).map(Words::from)
    }

    /// The address of the word that holds a part of an access, and the bit at which the part starts.
    fn locate(&mut self, access: Access, address: Term, word: usize) -> (Term, Term) {
        let terms = &mut self.cx.terms;
        let within = terms.with_constant(Operator::And, address, if access.bytes < 4 { 3 } else { 0 });
        let start = terms.sub(address, within);
        (terms.with_constant(Operator::Add, start, 4 * word as u128), terms.with_constant(Operator::Left, within, 3))
    }

    /// A word of memory that no other thread changes.
    fn own_word(&mut self, access: Access, address: Term, word: usize, condition: Condition) -> Result<Term, Obstacle> {
        let (address, bit) = self.locate(access, address, word);
        let value = match access.space {
            Space::Local => {
                let mut cases = Vec::new();
                for (register, is_meant) in self.stack_words(address, condition)? {
                    cases.push((self.read(register, is_meant), is_meant));
                }
                cases.retain(|case| case.0 != self.cx.undefined);
                if cases.is_empty() { self.cx.undefined } else { self.cx.terms.first_of(&cases, condition) }
            }
            Space::Table(table) => self.table_word(&self.graph.program.tables[usize::from(table)], address),
            space => self.cx.terms.constant_memory(space, address),
        };
        Ok(self.cx.terms.binary(Operator::Right { signed: false }, value, bit))
    }

    fn table_word(&mut self, table: &[u8], address: Term) -> Term {
        let (terms, words) = (&mut self.cx.terms, table.as_chunks::<4>().0);
        let (least, greatest) = terms.bounds(address);
        let reached = (least as usize / 4..=greatest as usize / 4).take_while(|&index| index < words.len());
        if reached.clone().count() > MAX_CHOICES {
            return terms.unknown_word();
        }
        reached.fold(terms.word(0), |otherwise, index| {
            let (is_meant, value) =
                (terms.within(address, 4 * index as u128, 1), terms.word(u32::from_le_bytes(words[index])));
            terms.select(is_meant, value, otherwise)
        })
    }

    /// The registers that a local address may mean, each with its condition.
    fn stack_words(&mut self, address: Term, condition: Condition) -> Result<Vec<(u32, Condition)>, Obstacle> {
        let (terms, mut astray, mut words) = (&mut self.cx.terms, condition, Vec::new());
        let depth_of = |address: u128| STACK_TOP.saturating_sub(address as u32).div_ceil(4);
        let bases: Vec<u32> = terms.cases(address).iter().map(|case| depth_of(terms.offset_of(case.0))).collect();
        let depth = bases.into_iter().fold(self.registers.stack_depth, u32::max);
        if depth > if terms.as_constant(address).is_some() { STACK_WORDS } else { MAX_CHOICES as u32 } {
            return Err(Obstacle::Unsupported("a large array in local memory, or a pointer into one".into()));
        }
        self.registers.stack_depth = depth;
        for index in 0..depth {
            let is_meant = terms.within(address, (STACK_TOP - 4 * (index + 1)).into(), 1);
            let here = terms.logic.and(astray, is_meant);
            astray = terms.logic.without(astray, is_meant);
            words.extend((here != Condition::FALSE).then_some((self.graph.register_count + index, here)));
        }
        self.go(Target::Nowhere, astray);
        Ok(words)
    }

    fn store_local(
        &mut self,
        access: Access,
        address: Term,
        data: &[Term],
        condition: Condition,
    ) -> Result<(), Obstacle> {
        for (word, &value) in data.iter().enumerate() {
            let (address, bit) = self.locate(access, address, word);
            for (register, is_meant) in self.stack_words(address, condition)? {
                let mut value = value;
                if access.bytes < 4 {
                    let (old, length) =
                        (self.read(register, is_meant), self.cx.terms.word(8 * u32::from(access.bytes)));
                    value = self.cx.terms.value_of(BitOp::Insert, &[value, old, bit, length]);
                }
                self.write(register, is_meant, value);
            }
        }
        Ok(())
    }

    /// The format's address, then the stack from the arguments up. Each level has a frame of its own shape, so only as
    /// much of it is compared as the PTX has.
    pub(super) fn printf_operands(&mut self, operands: &[Term], condition: Condition) -> Result<Words, Obstacle> {
        let (mut words, buffer) = (Words::from_slice(&operands[..2]), self.cx.terms.join(operands[2], operands[3]));
        match self.cx.terms.as_constant(buffer).map(|address| address as u64) {
            Some(0) => {}
            Some(address) if address >> 32 == LOCAL_WINDOW >> 32 => {
                let depth = (STACK_TOP.saturating_sub(address as u32) / 4).min(STACK_WORDS);
                words.extend((0..depth).rev().map(|index| self.read(self.graph.register_count + index, condition)));
            }
            _ if self.cx.terms.depends_on(buffer, Dependence::STACK) => return Err(Obstacle::EscapingLocal),
            _ => words.extend_from_slice(&operands[2..]),
        }
        Ok(words)
    }
}
