//! Special registers such as `%tid.x`.

use cuvet_ir::pure::{BitOp, IntOp};
use cuvet_ir::{Axis, Pair, Special, Src};

use super::context::Lowering;
use super::{Outcome, unknown};

#[derive(Clone, Copy)]
enum Source {
    PerAxis(fn(Axis) -> Special),
    Word(Special),
    Clock,
    Fixed(u32),
    WarpCount,
    /// `factor * 2^lane + term`
    LaneMask {
        factor: i32,
        term: i32,
    },
}

const REGISTERS: &[(&str, Source)] = &[
    ("%tid", Source::PerAxis(Special::ThreadId)),
    ("%ntid", Source::PerAxis(Special::BlockDim)),
    ("%ctaid", Source::PerAxis(Special::BlockId)),
    ("%nctaid", Source::PerAxis(Special::GridDim)),
    ("%clusterid", Source::PerAxis(Special::ClusterId)),
    ("%nclusterid", Source::PerAxis(Special::ClusterCount)),
    ("%cluster_ctaid", Source::PerAxis(Special::BlockInCluster)),
    ("%cluster_nctaid", Source::PerAxis(Special::ClusterDim)),
    ("%cluster_ctarank", Source::Word(Special::ClusterRank)),
    ("%cluster_nctarank", Source::Word(Special::ClusterSize)),
    ("%is_explicit_cluster", Source::Word(Special::IsExplicitCluster)),
    ("%laneid", Source::Word(Special::LaneId)),
    ("%lanemask_eq", Source::LaneMask { factor: 1, term: 0 }),
    ("%lanemask_lt", Source::LaneMask { factor: 1, term: -1 }),
    ("%lanemask_le", Source::LaneMask { factor: 2, term: -1 }),
    ("%lanemask_ge", Source::LaneMask { factor: -1, term: 0 }),
    ("%lanemask_gt", Source::LaneMask { factor: -2, term: 0 }),
    ("%warpid", Source::Word(Special::WarpId)),
    ("%nwarpid", Source::WarpCount),
    ("%smid", Source::Word(Special::SmId)),
    ("%nsmid", Source::Word(Special::SmCount)),
    ("%gridid", Source::Word(Special::GridId)),
    ("%dynamic_smem_size", Source::Word(Special::DynamicSharedSize)),
    ("%clock", Source::Word(Special::ClockLow)),
    ("%clock_hi", Source::Word(Special::ClockHigh)),
    ("%clock64", Source::Clock),
    ("%globaltimer", Source::Clock),
    ("%globaltimer_lo", Source::Word(Special::ClockLow)),
    ("%globaltimer_hi", Source::Word(Special::ClockHigh)),
    ("%envreg1", Source::Word(Special::GridWorkspaceHigh)),
    ("%envreg2", Source::Word(Special::GridWorkspaceLow)),
    // Cooperative groups keep their scratch space in the reserved shared memory.
    ("%reserved_smem_offset_0", Source::Fixed(0)),
    ("%reserved_smem_offset_1", Source::Fixed(0)),
    ("%reserved_smem_offset_begin", Source::Fixed(0)),
    ("%reserved_smem_offset_cap", Source::Fixed(0x400)),
    ("%reserved_smem_offset_end", Source::Fixed(0x120)),
];

/// The names of the special registers that can be read.
pub fn supported_special_registers() -> impl Iterator<Item = &'static str> {
    REGISTERS.iter().map(|&(name, _)| name)
}

impl Lowering<'_> {
    pub(super) fn special_register(&mut self, name: &str, selector: Option<&str>) -> Outcome<Pair> {
        let source = REGISTERS.iter().find(|entry| entry.0 == name).map(|entry| entry.1);
        let word = match (source, selector) {
            (Some(Source::PerAxis(special)), Some("x")) => self.ir.special(special(Axis::X)),
            (Some(Source::PerAxis(special)), Some("y")) => self.ir.special(special(Axis::Y)),
            (Some(Source::PerAxis(special)), Some("z")) => self.ir.special(special(Axis::Z)),
            (Some(Source::PerAxis(_)), Some("w")) => Src::ZERO,
            (Some(Source::Word(special)), None) => self.ir.special(special),
            (Some(Source::Clock), None) => {
                return Ok([Special::ClockLow, Special::ClockHigh].map(|half| self.ir.special(half)));
            }
            (Some(Source::Fixed(value)), None) => Src::Imm(value),
            (Some(Source::WarpCount), None) => Src::Imm(self.link.symbols.warps_per_multiprocessor()),
            (Some(Source::LaneMask { factor, term }), None) => {
                let lane = self.ir.special(Special::LaneId);
                let scaled = self.ir.value(BitOp::ShiftLeft, (factor as u32, lane));
                if term == 0 { scaled } else { self.ir.value(IntOp::Add, (scaled, term as u32)) }
            }
            (_, Some(selector)) => return unknown(format!("the operand `{name}.{selector}`")),
            (_, None) => return unknown(format!("the operand `{name}`")),
        };
        Ok([word, Src::ZERO])
    }
}
