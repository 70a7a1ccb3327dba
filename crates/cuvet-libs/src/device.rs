//! A task's only way to device memory. Each operand's bounds are checked, and each access is recorded.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use cuvet_device::memory::Memory;
use cuvet_device::{OperandAccess, OperandFault, Usage};
use twox_hash::XxHash3_128;

use crate::call::Value;
use crate::math::{Field, Matrix};
use crate::operand::{Batch, Operand};
use crate::types::Type;

/// Why a task has not finished.
#[derive(Debug)]
pub enum Stop {
    Fault {
        operand: &'static str,
        fault: OperandFault,
    },
    /// This machine lacks the memory.
    Exhausted,
}

pub(crate) type Done<T = ()> = Result<T, Stop>;

type Body = dyn Fn(&mut Device) -> Done + Send + Sync;

/// The work of one call. A graph runs it many times.
#[derive(Clone)]
pub struct Task(Arc<Body>);

impl Task {
    pub(crate) fn new(body: impl Fn(&mut Device) -> Done + Send + Sync + 'static) -> Self {
        Self(Arc::new(body))
    }

    /// Gives the accesses that it has made, in order, however it has ended.
    pub fn run(&self, memory: &Memory, threads: usize) -> (Vec<OperandAccess>, Result<(), Stop>) {
        let mut device = Device { memory, threads, accesses: Vec::new(), record: RefCell::default() };
        let ending = self.0(&mut device);
        (device.accesses, ending)
    }
}

pub(crate) struct Device<'a> {
    memory: &'a Memory,
    pub(crate) threads: usize,
    accesses: Vec<OperandAccess>,
    record: RefCell<Option<Record>>,
}

/// All that a task has depended on and done.
#[derive(Default)]
pub(crate) struct Record {
    /// The operands whose bounds were checked, and whether for a write.
    checked: Vec<(Operand, bool)>,
    /// With the digest of the bytes.
    read: Vec<(Operand, Spans, u128)>,
    /// With the index of the access.
    written: Vec<(Operand, usize)>,
    accesses: Vec<OperandAccess>,
}

impl Record {
    pub(crate) fn size(&self) -> usize {
        self.accesses.iter().map(|access| access.bytes.len() + 2 * size_of_val(&access.spans[..])).sum()
    }
}

/// Bytes that are only moved.
pub(crate) struct Taken {
    bytes: Vec<u8>,
    access: usize,
}

type Spans = Vec<Range<u64>>;

fn extend(spans: &mut Spans, span: Range<u64>) {
    match spans.last_mut() {
        Some(last) if last.end == span.start => last.end = span.end,
        _ => spans.push(span),
    }
}

/// Fails where the work on so many elements would end the whole process for want of memory.
pub(crate) fn require_room(elements: usize) -> Done {
    const ALWAYS_THERE: usize = 1 << 20;
    let mut probe = Vec::<[f64; 2]>::new();
    let reserved = if elements <= ALWAYS_THERE { Ok(()) } else { probe.try_reserve_exact(elements) };
    // The compiler may otherwise leave the allocation out.
    std::hint::black_box(probe);
    reserved.map_err(|_| Stop::Exhausted)
}

/// The address of each element.
fn elements(spans: &[Range<u64>], ty: Type) -> impl Iterator<Item = u64> {
    spans.iter().flat_map(move |span| span.clone().step_by(ty.bytes()))
}

pub(crate) fn bad_index(operand: &Operand, problem: String) -> Stop {
    Stop::Fault { operand: operand.name, fault: OperandFault::BadIndex(problem) }
}

impl Device<'_> {
    /// `body` must be all of the task.
    pub(crate) fn record(&mut self, body: impl FnOnce(&mut Self) -> Done) -> Done<Record> {
        self.record.replace(Some(Record::default()));
        let (ending, record) = (body(self), self.record.take().unwrap_or_default());
        ending.map(|()| Record { accesses: self.accesses.clone(), ..record })
    }

    fn add_to_record(&self, add: impl FnOnce(&mut Record)) {
        self.record.borrow_mut().as_mut().map(add);
    }

    /// Whether the recorded task would do just the same now.
    pub(crate) fn is_as_recorded(&self, record: &Record) -> bool {
        let is_unchanged = |(operand, spans, digest): &(Operand, Spans, u128)| {
            self.read(operand, spans).is_ok_and(|bytes| XxHash3_128::oneshot(&bytes) == *digest)
        };
        record.checked.iter().all(|(operand, write)| self.spans(operand, *write).is_ok())
            && record.read.iter().all(is_unchanged)
    }

    pub(crate) fn repeat(&mut self, record: &Record) -> Done {
        for (operand, index) in &record.written {
            let access = &record.accesses[*index];
            self.write_spans(operand, &access.spans, &access.bytes)
                .inspect_err(|_| self.accesses = record.accesses[..*index].to_vec())?;
        }
        self.accesses.clone_from(&record.accesses);
        Ok(())
    }

    fn fault(&self, operand: &Operand, address: u64, write: bool) -> Stop {
        let fault = match self.memory.denial(address, write) {
            Some((denial, _)) => OperandFault::Denied { address, denial },
            None => OperandFault::OutOfBounds { address, write, layout: operand.to_string() },
        };
        Stop::Fault { operand: operand.name, fault }
    }

    fn spans(&self, operand: &Operand, write: bool) -> Done<Spans> {
        self.add_to_record(|record| record.checked.push((*operand, write)));
        let (mut runs, mut spans) = (operand.runs().peekable(), Spans::new());
        if runs.peek().is_none() {
            return Ok(spans);
        }
        let (pointer, size) = (operand.pointer, operand.ty.bytes() as i128);
        let bounds = self.memory.find(pointer).ok_or_else(|| self.fault(operand, pointer, write))?.bounds();
        // A complex number in memory is aligned only as its parts are.
        let alignment = operand.ty.real().bytes() as u64;
        if !pointer.is_multiple_of(alignment) {
            return Err(Stop::Fault {
                operand: operand.name,
                fault: OperandFault::Misaligned { address: pointer, alignment },
            });
        }
        operand.repeated_elements().map_or(Ok(()), require_room)?;
        let mut count = 0_usize;
        for (offset, length) in runs {
            let start = offset.saturating_mul(size).saturating_add(pointer.into());
            let end = start.saturating_add(length as i128 * size);
            if start < bounds.start.into() || end > bounds.end.into() {
                // Further out there may be another allocation, which has nothing to do with this one.
                let address = if start < bounds.start.into() { bounds.start - 1 } else { bounds.end };
                let fault = OperandFault::OutOfBounds { address, write, layout: operand.to_string() };
                return Err(Stop::Fault { operand: operand.name, fault });
            }
            extend(&mut spans, start as u64..end as u64);
            count = count.saturating_add(length);
        }
        require_room(count).map(|()| spans)
    }

    /// For an output, ahead of the work on it, and for a workspace, which the stand-ins never touch.
    pub(crate) fn check(&self, output: &Operand) -> Done {
        self.spans(output, true).map(drop)
    }

    pub(crate) fn check_input(&self, input: &Operand) -> Done {
        self.spans(input, false).map(drop)
    }

    fn read(&self, operand: &Operand, spans: &[Range<u64>]) -> Done<Vec<u8>> {
        let mut bytes = vec![0; spans.iter().map(|span| (span.end - span.start) as usize).sum()];
        let mut rest = &mut bytes[..];
        for span in spans {
            let (part, later) = rest.split_at_mut((span.end - span.start) as usize);
            self.memory.read(span.start, part).map_err(|_| self.fault(operand, span.start, false))?;
            rest = later;
        }
        self.add_to_record(|record| record.read.push((*operand, spans.to_vec(), XxHash3_128::oneshot(&bytes))));
        Ok(bytes)
    }

    fn note_read(&mut self, operand: &Operand, spans: Spans) {
        let usage = if operand.is_apart { Usage::ReadApart } else { Usage::Read };
        self.accesses.push(OperandAccess { operand: operand.name, usage, spans, bytes: Arc::default() });
    }

    fn write_spans(&self, operand: &Operand, spans: &[Range<u64>], mut rest: &[u8]) -> Done {
        for span in spans {
            let (part, later) = rest.split_at((span.end - span.start) as usize);
            if self.memory.denial(span.start, true).is_some() || self.memory.write(span.start, part).is_err() {
                return Err(self.fault(operand, span.start, true));
            }
            rest = later;
        }
        Ok(())
    }

    fn write(&mut self, operand: &Operand, usage: Usage, spans: Spans, bytes: Vec<u8>) -> Done {
        self.write_spans(operand, &spans, &bytes)?;
        self.add_to_record(|record| record.written.push((*operand, self.accesses.len())));
        self.accesses.push(OperandAccess { operand: operand.name, usage, spans, bytes: bytes.into() });
        Ok(())
    }

    fn load_bytes(&mut self, operand: &Operand) -> Done<Vec<u8>> {
        let spans = self.spans(operand, false)?;
        self.read(operand, &spans).inspect(|_| self.note_read(operand, spans))
    }

    /// In the order of [`Operand::entries`].
    pub(crate) fn load<T: Field>(&mut self, operand: &Operand) -> Done<Vec<T>> {
        Ok(T::decode(operand.ty, &self.load_bytes(operand)?))
    }

    /// Only the elements that `is_used` picks by their place in that order count as read.
    pub(crate) fn load_some<T: Field>(&mut self, operand: &Operand, is_used: &[bool]) -> Done<Vec<T>> {
        let (spans, mut used) = (self.spans(operand, false)?, Spans::new());
        for (address, _) in elements(&spans, operand.ty).zip(is_used).filter(|pair| *pair.1) {
            extend(&mut used, address..address + operand.ty.bytes() as u64);
        }
        self.note_read(operand, used);
        Ok(T::decode(operand.ty, &self.read(operand, &spans)?))
    }

    pub(crate) fn store_bytes(&mut self, operand: &Operand, bytes: Vec<u8>) -> Done {
        self.write(operand, Usage::Write, self.spans(operand, true)?, bytes)
    }

    pub(crate) fn store<T: Field>(&mut self, operand: &Operand, values: &[T]) -> Done {
        self.store_bytes(operand, T::encode(operand.ty, values))
    }

    /// Writes each value to the element of an array that its index names, which must be in range.
    pub(crate) fn scatter<T: Field>(&mut self, array: &Operand, indices: &[usize], values: &[T]) -> Done {
        self.check(array)?;
        let (mut spans, size) = (Spans::new(), array.ty.bytes() as u64);
        let addresses = indices.iter().map(|&index| array.pointer + index as u64 * size);
        addresses.for_each(|address| extend(&mut spans, address..address + size));
        self.write(array, Usage::Write, spans, T::encode(array.ty, values))
    }

    /// The elements that the operand leaves out are zero.
    pub(crate) fn load_matrix<T: Field>(&mut self, operand: &Operand) -> Done<Matrix<T>> {
        Ok(Matrix::of(operand, self.load(operand)?))
    }

    pub(crate) fn store_matrix<T: Field>(&mut self, operand: &Operand, matrix: &Matrix<T>) -> Done {
        match operand.is_full() && !operand.is_row_major {
            true => self.store(operand, &matrix.values),
            false => self.store(operand, &operand.entries().map(|at| matrix[at]).collect::<Vec<_>>()),
        }
    }

    pub(crate) fn load_integers(&mut self, operand: &Operand) -> Done<Vec<i64>> {
        Ok(self.load::<f64>(operand)?.into_iter().map(|value| value as i64).collect())
    }

    pub(crate) fn store_integers(&mut self, operand: &Operand, values: impl IntoIterator<Item = usize>) -> Done {
        self.store(operand, &values.into_iter().map(|value| value as f64).collect::<Vec<_>>())
    }

    /// The bytes need not be initialized, and stay so where they are [put](Self::put).
    pub(crate) fn take(&mut self, operand: &Operand) -> Done<Taken> {
        let spans = self.spans(operand, false)?;
        let taken = Taken { bytes: self.read(operand, &spans)?, access: self.accesses.len() };
        self.accesses.push(OperandAccess { operand: operand.name, usage: Usage::Source, spans, bytes: Arc::default() });
        Ok(taken)
    }

    /// The operand must have as many bytes.
    pub(crate) fn put(&mut self, operand: &Operand, taken: Taken) -> Done {
        self.write(operand, Usage::CopyOf(taken.access), self.spans(operand, true)?, taken.bytes)
    }

    pub(crate) fn entry(&mut self, batch: &Batch, index: usize) -> Done<Operand> {
        let first = batch.first;
        let Some(stride) = batch.stride else {
            let slot = Operand::array("an array of pointers", Type::I64, first.pointer, 1).nth(index, 1);
            let bytes = self.load_bytes(&slot)?;
            return Ok(first.at(u64::from_le_bytes(std::array::from_fn(|index| bytes[index]))));
        };
        Ok(first.nth(index, stride))
    }

    pub(crate) fn get_all<T: Field>(&mut self, value: &Value) -> Done<Vec<T>> {
        match &value.staged {
            Some(bytes) => Ok(T::decode(value.operand.ty, &bytes.lock())),
            None => self.load(&value.operand),
        }
    }

    /// The value must have one element.
    pub(crate) fn get<T: Field>(&mut self, value: &Value) -> Done<T> {
        Ok(self.get_all(value)?[0])
    }

    pub(crate) fn set<T: Field>(&mut self, value: &Value, elements: &[T]) -> Done {
        let Some(bytes) = &value.staged else { return self.store(&value.operand, elements) };
        *bytes.lock() = T::encode(value.operand.ty, elements);
        Ok(())
    }

    /// Stores `alpha` times `values` plus `beta` times what was there, which is not read if `beta` is zero.
    pub(crate) fn accumulate<T: Field>(&mut self, operand: &Operand, alpha: T, mut values: Vec<T>, beta: T) -> Done {
        values.iter_mut().for_each(|value| *value = alpha * *value);
        if beta != T::ZERO {
            values.iter_mut().zip(self.load::<T>(operand)?).for_each(|(value, old)| *value += beta * old);
        } else {
            // A GPU adds a product of zero too, which takes the sign off a zero.
            values.iter_mut().for_each(|value| *value += T::ZERO);
        }
        self.store(operand, &values)
    }
}
