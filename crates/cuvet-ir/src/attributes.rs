//! What lowering knows of a PTX or SASS instruction beyond the operations that it becomes.
//!
//! Checks decide by these. An instruction's text is only for display.

use crate::float::Format;

/// The instructions that some check has to tell apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum InstrClass {
    #[default]
    Other,
    /// A move, load or store. It only copies bits, though packing them may take arithmetic.
    Copy,
    Select,
    Multiply,
    /// An integer product that is twice as wide as its factors.
    WideMultiply,
    FusedMultiplyAdd,
    ShiftLeft,
    Convert,
    MatrixProduct,
    Atomic,
    /// In SASS, the read of a constant or a special register. ptxas gives it the line that first uses the value.
    OperandFetch,
    /// In SASS, a jump that leaves a return address in a register, and the jump to that address.
    Call,
    Return,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    pub class: InstrClass,
    /// The format of the float that it computes. One that only moves or compares floats has none.
    pub float: Option<Format>,
    /// The format that a conversion starts from, if that is a float's.
    pub source_float: Option<Format>,
    /// It names its rounding, which forbids ptxas to fuse it with another.
    pub has_rounding: bool,
    /// PTX bounds its error, and does not fix its result.
    pub is_approximate: bool,
    /// An operand is a float constant.
    pub has_float_literal: bool,
    /// Its last type has 16 bits.
    pub is_16_bit: bool,
    pub is_vector: bool,
    /// A barrier that all its threads must reach at this very instruction.
    pub is_aligned: bool,
    /// How many operands are in memory.
    pub memory_operands: u8,
    /// A bit for each byte that a load reads only to fill a vector.
    pub unused_bytes: u32,
    /// It computes the address of what lies this far into the stack frame.
    pub frame_offset: Option<u64>,
    /// The PTX line at which the `asm` statement that it comes from starts.
    pub inline_asm: Option<u32>,
}

impl Attributes {
    /// Whether PTX leaves the order and the rounding of its sums open.
    pub fn is_float_matrix_product(&self) -> bool {
        self.class == InstrClass::MatrixProduct && self.float.is_some()
    }

    /// Whether GPUs of another generation may give other last bits.
    pub fn depends_on_generation(&self) -> bool {
        self.is_float_matrix_product() || self.is_approximate
    }
}
