//! The bits of an instruction's encoding that name scoreboards.

use crate::syntax::INSTRUCTION_SIZE;

/// How many scoreboards a warp has.
pub const SCOREBOARDS: usize = 6;

const WRITE_AT: u32 = 110;
const READ_AT: u32 = 113;
const WAITS_AT: u32 = 116;
/// What a field holds if it names no scoreboard.
const NONE: u8 = 7;

/// The layout is the same from sm_75 to sm_121.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Control {
    /// The scoreboard that counts the instruction until its results are written.
    pub write: Option<u8>,
    /// The one that counts it until its operands are read.
    pub read: Option<u8>,
    /// A bit for each scoreboard that must be at zero before the instruction issues, whatever its guard.
    pub waits: u8,
}

impl Control {
    pub fn decode(encoding: [u8; INSTRUCTION_SIZE as usize]) -> Self {
        let bits = u128::from_le_bytes(encoding);
        let field = |at: u32| Some((bits >> at) as u8 & NONE).filter(|&number| usize::from(number) < SCOREBOARDS);
        Self { write: field(WRITE_AT), read: field(READ_AT), waits: (bits >> WAITS_AT) as u8 & 0x3f }
    }

    /// `encoding` with these bits in place of its own.
    pub fn encode(self, encoding: [u8; INSTRUCTION_SIZE as usize]) -> [u8; INSTRUCTION_SIZE as usize] {
        let field = |scoreboard: Option<u8>, at: u32| u128::from(scoreboard.unwrap_or(NONE)) << at;
        let others = u128::from_le_bytes(encoding) & !(0xfff << WRITE_AT);
        let own = field(self.write, WRITE_AT) | field(self.read, READ_AT) | u128::from(self.waits) << WAITS_AT;
        (others | own).to_le_bytes()
    }
}
