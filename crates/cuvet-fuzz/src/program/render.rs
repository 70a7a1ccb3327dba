//! From a program to a kernel's text and its launch.

use std::cmp::Reverse;

use cuvet_check::SavedLaunch;
use cuvet_check::saved_launch::{self, Allocation};
use cuvet_ir::address_map::{DEVICE, PARAM_WINDOW};
use cuvet_toolchain::Arch;
use serde::{Deserialize, Serialize};

use super::dialect::{Body, Dialect};
use super::template::{Piece, Role, Slot};
use super::{Language, Program, Statement, Value};

pub(crate) const KERNEL: &str = "reduced";
/// The widest access, to which rows are aligned.
const ROW_ALIGNMENT: usize = 16;

/// One kernel with its input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sample {
    pub language: Language,
    /// It is called `reduced`. PTX lacks the lines that name its target.
    pub kernel: String,
    pub launch: SavedLaunch,
}

impl Sample {
    /// A file that a compiler takes.
    pub fn file(&self, arch: Arch) -> String {
        self.language.dialect().module(&[(KERNEL, &self.kernel)], arch)
    }

    pub(crate) fn name_as(index: usize) -> String {
        format!("k{index}")
    }

    /// Its launch in a module of several, which has it at `index`.
    pub fn launch_as(&self, index: usize) -> SavedLaunch {
        SavedLaunch { kernel: Self::name_as(index), ..self.launch.clone() }
    }

    /// Every thread's row, as the launch starts.
    pub(crate) fn rows(&self) -> &[u8] {
        let piece = self.launch.allocations.first().and_then(|allocation| allocation.data.first());
        piece.map_or(&[], |piece| &piece.bytes)
    }

    /// Where in the rows the byte at a generic address lies, or the one that it is a copy of.
    pub(crate) fn place_in_rows(&self, address: u64) -> Option<usize> {
        let copy = address.checked_sub(PARAM_WINDOW + ROW_ALIGNMENT as u64);
        let mut places = [copy, address.checked_sub(DEVICE.start)].into_iter().flatten();
        places.find(|&place| place < self.rows().len() as u64).map(|place| place as usize)
    }

    /// Where the pointer to the rows lies among the parameters, and the copy of the first row if there is one.
    pub fn parameter_offsets(&self) -> &'static [u32] {
        if self.launch.parameters.len() > 8 { &[0, ROW_ALIGNMENT as u32] } else { &[0] }
    }
}

/// Where the slots lie in a row.
pub(crate) struct Layout {
    pub(crate) slots: Vec<(u32, Slot, usize)>,
    pub(crate) row_bytes: usize,
}

impl Layout {
    /// The statement whose slot holds this byte of the memory.
    pub(crate) fn owner(&self, byte: usize) -> Option<u32> {
        let holds = |(_, slot, offset): &&(u32, Slot, usize)| {
            (*offset..offset + slot.bytes()).contains(&(byte % self.row_bytes))
        };
        self.slots.iter().find(holds).map(|slot| slot.0)
    }

    pub(crate) fn offset(&self, statement: u32) -> Option<usize> {
        self.slots.iter().find(|slot| slot.0 == statement).map(|slot| slot.2)
    }
}

impl Program {
    pub(crate) fn layout(&self) -> Layout {
        let statements = self.statements().into_iter();
        let mut slots: Vec<_> = statements.filter_map(|one| Some((one.number, one.form.slot?, 0))).collect();
        // Neighbours of one size invite the compiler to merge their accesses.
        slots.sort_by_key(|(_, slot, _)| Reverse(slot.bytes()));
        let mut end = 0;
        for (_, slot, offset) in &mut slots {
            (*offset, end) = (end, end + slot.bytes());
        }
        Layout { slots, row_bytes: end.max(1).next_multiple_of(ROW_ALIGNMENT) }
    }

    pub fn sample(&self) -> Sample {
        let (dialect, layout, statements) = (self.language.dialect(), self.layout(), self.statements());
        let mut writer = Writer { dialect, layout: &layout, text: String::new() };
        writer.body(&self.body, 1);
        let variables = statements.iter().flat_map(|statement| statement.variables(Role::Result));
        let body = Body {
            text: writer.text,
            variables: variables.map(|variable| (variable.number, variable.kind)).collect(),
            slots: layout.slots.clone(),
            row_bytes: layout.row_bytes,
            has_bounds: self.has_bounds,
        };
        let bytes = self.memory(&layout, &statements);
        let mut parameters = DEVICE.start.to_le_bytes().to_vec();
        if body.text.contains("args") {
            parameters.resize(ROW_ALIGNMENT, 0);
            parameters.extend(&bytes[..layout.row_bytes]);
        }
        let (size, data) = (bytes.len() as u64, vec![saved_launch::Piece { offset: 0, bytes }]);
        let launch = SavedLaunch {
            kernel: KERNEL.into(),
            grid: [1; 3],
            block: [self.threads.len() as u32, 1, 1],
            parameters,
            allocations: vec![Allocation { address: DEVICE.start, size, data }],
            ..SavedLaunch::default()
        };
        Sample { language: self.language, kernel: dialect.kernel(&body), launch }
    }

    /// The same statements, with the inputs that these rows hold. Slots that start as zeros stay so.
    pub(crate) fn with_rows(&self, rows: &[u8]) -> Self {
        let (layout, mut program) = (self.layout(), self.clone());
        program.each_body(&mut |body| {
            for statement in body.iter_mut().filter(|statement| !statement.column.is_empty()) {
                let Some((slot, offset)) = statement.form.slot.zip(layout.offset(statement.number)) else { continue };
                let (size, mut column) = (slot.kind.bytes(), statement.column.to_vec());
                let own = rows.chunks(layout.row_bytes).zip(self.threads.clone());
                for (row, thread) in own.take(if slot.is_uniform { 1 } else { usize::MAX }) {
                    let values = &mut column[if slot.is_uniform { 0 } else { thread * slot.count }..][..slot.count];
                    values.iter_mut().zip(row[offset..].chunks(size)).for_each(|(value, bytes)| *value = number(bytes));
                }
                statement.column = column.into();
            }
        });
        program
    }

    fn memory(&self, layout: &Layout, statements: &[&Statement]) -> Vec<u8> {
        let mut bytes = vec![0; layout.row_bytes * self.threads.len()];
        for statement in statements.iter().filter(|statement| !statement.column.is_empty()) {
            let Some((slot, offset)) = statement.form.slot.zip(layout.offset(statement.number)) else { continue };
            let size = slot.kind.bytes();
            for (row, thread) in bytes.chunks_mut(layout.row_bytes).zip(self.threads.clone()) {
                let values = &statement.column[if slot.is_uniform { 0 } else { thread * slot.count }..][..slot.count];
                for (place, value) in row[offset..].chunks_mut(size).zip(values) {
                    place.copy_from_slice(&value.to_le_bytes()[..size]);
                }
            }
        }
        bytes
    }
}

/// From its bytes, the lowest first.
pub(crate) fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

struct Writer<'a> {
    dialect: &'a dyn Dialect,
    layout: &'a Layout,
    text: String,
}

impl Writer<'_> {
    fn body(&mut self, body: &[Statement], depth: usize) {
        for statement in body {
            let mut line = String::new();
            for piece in &statement.form.pieces {
                match *piece {
                    Piece::Text(ref text) => line += text,
                    Piece::Hole(index) => line += &self.operand(statement, index, true),
                    Piece::Again(index) => line += &self.operand(statement, index, false),
                    Piece::Number => line += &statement.number.to_string(),
                    Piece::Slot => {
                        line += &self.dialect.slot(statement.number, self.layout.offset(statement.number).unwrap_or(0));
                    }
                    Piece::Body(index) => {
                        self.lines(&std::mem::take(&mut line), depth);
                        self.body(&statement.bodies[index], depth + 1);
                    }
                }
            }
            self.lines(&line, depth);
        }
    }

    fn lines(&mut self, lines: &str, depth: usize) {
        for line in lines.lines().map(str::trim).filter(|line| !line.is_empty()) {
            self.text.extend(std::iter::repeat_n("  ", depth).chain([line, "\n"]));
        }
    }

    fn operand(&self, statement: &Statement, index: usize, is_first: bool) -> String {
        let (role, kind) = statement.form.holes[index];
        match statement.values[index] {
            Value::Constant(bits) => self.dialect.literal(kind, bits),
            Value::Variable(own) if role == Role::Result && is_first => self.dialect.definition(own.number, own.kind),
            Value::Variable(own) if self.dialect.is_alike(own.kind, kind) => self.dialect.variable(own.number),
            Value::Variable(own) => self.dialect.converted(own.number, kind),
        }
    }
}
