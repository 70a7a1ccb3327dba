//! What a call to one of NVIDIA's math libraries has done to device memory.

use std::ops::Range;
use std::sync::Arc;

use crate::memory::Denial;

/// What a call does with one operand.
#[derive(Debug, Clone)]
pub struct OperandAccess {
    /// As the library's manual names it.
    pub operand: &'static str,
    pub usage: Usage,
    /// In the order of the operand's elements.
    pub spans: Vec<Range<u64>>,
    /// What is written to the spans, end to end.
    pub bytes: Arc<Vec<u8>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Usage {
    /// The values go into arithmetic.
    Read,
    /// So do these, and no output of the call may overlap them.
    ReadApart,
    /// The values are only moved, and so need not be initialized.
    Source,
    Write,
    /// It gets the bytes of the call's access with this index.
    CopyOf(usize),
}

impl Usage {
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::CopyOf(_))
    }
}

/// Why a call could not use an operand.
#[derive(Debug, Clone)]
pub enum OperandFault {
    /// `address` is the first byte outside the operand's allocation. `layout` describes the operand.
    OutOfBounds {
        address: u64,
        write: bool,
        layout: String,
    },
    Denied {
        address: u64,
        denial: Denial,
    },
    Misaligned {
        address: u64,
        alignment: u64,
    },
    /// The library uses it on the host, and it is in device memory.
    OnDevice {
        address: u64,
    },
    /// It holds an index that leads outside another operand. The text is a clause in lower case.
    BadIndex(String),
}

/// The status that a library's call returns in place of a `cudaError_t`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LibraryStatus {
    pub name: &'static str,
    pub code: u32,
}
