//! Stream memory operations: writing a value, and waiting for one.

use cuvet_device::memory::Kind;
use cuvet_device::{Comparison, CudaError, Extent, Region, ValueWait, Word};

use crate::abi::{ValueNode, ValueOperation};
use crate::api::prelude::*;
use crate::device::{Operation, ValueStep};

calls! {
    Context {
        cuStreamWaitValue32 => single::<WAIT_32>,
        cuStreamWaitValue64 => single::<WAIT_64>,
        cuStreamWriteValue32 => single::<WRITE_32>,
        cuStreamWriteValue64 => single::<WRITE_64>,
        cuStreamBatchMemOp => |call: &Call, stream: Stream, count: u32, list: Pointer<ValueOperation>, flags: u32| {
            call.submit(stream, batch(call, count, list, flags)?).map(drop)
        },
    }
}

const WAIT_32: u32 = 1;
const WRITE_32: u32 = 2;
const FLUSH: u32 = 3;
const WAIT_64: u32 = 4;
const WRITE_64: u32 = 5;
const BARRIER: u32 = 6;

fn word_of(call: &Call, given: &ValueOperation, role: &str) -> Result<(Word, u64)> {
    let is_wide = matches!(given.kind, WAIT_64 | WRITE_64);
    let (address, bytes, value) =
        if is_wide { (given.address, 8, given.value) } else { (given.address, 4, given.value % (1 << 32)) };
    require!(address.is_multiple_of(bytes.into()), INVALID_VALUE, "the {role} is not aligned to {bytes} bytes");
    match call.locate(role, Region::new(address, 0, 1), Extent::line(bytes.into()))? {
        None => refuse!(INVALID_VALUE, "the {role} is host memory that the device cannot reach"),
        Some(Kind::Managed) => refuse!(INVALID_VALUE, "the {role} is managed memory"),
        Some(_) => Ok((Word { address, bytes }, value)),
    }
}

fn step(call: &Call, given: ValueOperation) -> Result<(ValueStep, ValueOperation)> {
    const FLUSH_AFTER: u32 = 1 << 30;
    const COMPARISONS: [Comparison; 4] = [Comparison::AtLeast, Comparison::Equal, Comparison::And, Comparison::Nor];
    let cannot_flush = || Err(CudaError::NOT_SUPPORTED.because("this GPU cannot flush remote writes").into());
    let flags = given.flags;
    let step = match given.kind {
        WAIT_32 | WAIT_64 if flags & FLUSH_AFTER != 0 => return cannot_flush(),
        FLUSH => return cannot_flush(),
        WAIT_32 | WAIT_64 if flags < 4 => {
            let (word, value) = word_of(call, &given, "word")?;
            ValueStep::Wait(ValueWait { word, comparison: COMPARISONS[flags as usize], value })
        }
        // Only the first form of the calls may leave out the write's barrier.
        WRITE_32 | WRITE_64 if flags == 0 || (flags == 1 && call.export.revision == 1) => {
            word_of(call, &given, "destination").map(|(word, value)| ValueStep::Write(word, value))?
        }
        BARRIER if given.narrow_flags < 2 => ValueStep::Barrier,
        WAIT_32..=BARRIER => refuse!(INVALID_VALUE, "the flags are not valid"),
        kind => refuse!(INVALID_VALUE, "there is no operation {kind}"),
    };
    Ok((step, given))
}

fn single<const KIND: u32>(call: &Call, stream: Stream, address: u64, value: u64, flags: u32) -> Result {
    let step = step(call, ValueOperation { kind: KIND, address, value, flags, ..ValueOperation::default() })?;
    call.submit(stream, Operation::Values([step].into())).map(drop)
}

pub(in crate::api) fn batch(call: &Call, count: u32, list: Pointer<ValueOperation>, flags: u32) -> Result<Operation> {
    require!(flags == 0, INVALID_VALUE, "the flags must be 0");
    require!(count < 256, INVALID_VALUE, "a batch has at most 255 operations, not {count}");
    let steps = call.read_list(list, count.into())?.into_iter().map(|given| step(call, given));
    steps.collect::<Result<_>>().map(Operation::Values)
}

pub(in crate::api) fn describe(call: &Call, steps: &[(ValueStep, ValueOperation)]) -> Result<ValueNode> {
    let list: Vec<ValueOperation> = steps.iter().map(|step| step.1).collect();
    let (context, operations) = (call.current_context().unwrap_or(0), call.lend(bytemuck::cast_slice(&list))?);
    Ok(ValueNode { context, count: list.len() as u32, operations, ..ValueNode::default() })
}
