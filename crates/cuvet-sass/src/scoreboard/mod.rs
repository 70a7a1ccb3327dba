//! Finds SASS that uses a register before an instruction of variable latency is done with it.
//!
//! A GPU does not track such instructions itself. ptxas has each one counted on a scoreboard until it has read its
//! operands or written its results, and has a later instruction wait until that count is zero. The check follows each
//! outstanding access along every path of the control-flow graph, and reports an instruction that conflicts with it
//! before any wait does.
//!
//! ptxas leaves out the waits that the hardware's own order makes needless. The rules for that, in `opcodes.rs`, come
//! from the code that it writes. A path ends at whatever is not known: an opcode, or a call through a pointer. Stall
//! counts, which cover fixed latencies, are not checked.

mod control;
mod graph;
mod opcodes;
mod operands;
mod registers;
mod search;
#[cfg(test)]
mod tests;

pub use self::control::{Control, SCOREBOARDS};
use self::graph::{Graph, Node};
use self::search::{Access, search};
use crate::arch::Architecture;
use crate::{Cubin, Disassembly, LowerError};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Conflict {
    ReadsResult,
    OverwritesResult,
    OverwritesOperand,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    /// As in an origin of the lowered kernel; [`Cubin::locate`] reads it.
    pub position: u32,
    pub text: String,
}

/// A path from an instruction of variable latency to one that conflicts with it, with no wait between them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hazard {
    pub producer: Place,
    pub consumer: Place,
    pub conflict: Conflict,
    /// Such as `R4`.
    pub register: String,
    /// The producer's own scoreboard for this access, if it has one.
    pub scoreboard: Option<u8>,
}

/// The hazards in `kernel` and all that it may call, in the order of their producers.
pub fn find_hazards(cubin: &Cubin, disassembly: &Disassembly, kernel: &str) -> Result<Vec<Hazard>, LowerError> {
    // The rules have been held against ptxas's code only for these architectures.
    Architecture::of(cubin.sm()).ok_or(LowerError::UnsupportedArchitecture(cubin.sm()))?;
    let mut sections = Vec::new();
    for section in cubin.reachable_code(kernel) {
        let listing = disassembly.listing(&section.name, section.code.bytes.len());
        sections.push((section, listing.ok_or_else(|| LowerError::WrongDisassembly(section.name.clone()))?));
    }
    Ok(hazards(&Graph::new(cubin.sm(), &sections)))
}

fn hazards(graph: &Graph) -> Vec<Hazard> {
    let place = |node: &Node| Place { position: node.position, text: node.text.into() };
    let accesses = (0..graph.nodes.len())
        .flat_map(|index| [Access::Write, Access::Classify, Access::Read].map(|access| (index, access)));
    let hazard = |(index, access)| {
        let (found, producer) = (search(graph, index, access)?, &graph.nodes[index]);
        Some(Hazard {
            producer: place(producer),
            consumer: place(&graph.nodes[found.consumer]),
            conflict: found.conflict,
            register: found.registers.first()?,
            scoreboard: producer.control.read.filter(|_| access != Access::Write).or(producer.control.write),
        })
    };
    accesses.filter_map(hazard).collect()
}
