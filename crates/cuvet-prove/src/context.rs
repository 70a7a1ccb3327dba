//! What both levels of one kernel share.

use std::collections::BTreeSet;
use std::ops::{Deref, DerefMut, Range};

use cuvet_ir::{Axis, Special, WarpOp};
use rustc_hash::FxHashMap;

use crate::solver::{Decider, Solver};
use crate::terms::{Condition, Dependence, Node, Operator, Term};
use crate::{Assumption, Shape};

pub(crate) struct Context<'a> {
    decider: Decider<'a>,
    pub(crate) shape: Shape,
    /// Where the SASS's constant bank lies in global memory, which is where the PTX reads it.
    pub(crate) constant_bank: Range<u64>,
    pub(crate) specials: FxHashMap<Special, Term>,
    /// What the PTX finds in a register that it has not written.
    pub(crate) undefined: Term,
    defined_parts: FxHashMap<Term, (Condition, Term)>,
    pub(crate) assumptions: BTreeSet<Assumption>,
}

impl<'a> Deref for Context<'a> {
    type Target = Decider<'a>;

    fn deref(&self) -> &Decider<'a> {
        &self.decider
    }
}

impl DerefMut for Context<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.decider
    }
}

impl<'a> Context<'a> {
    pub(crate) fn new(solver: &'a mut Solver, shape: Shape, constant_bank: Range<u64>) -> Self {
        let mut decider = Decider::new(solver);
        let everything = Dependence::UNDEFINED.with(Dependence::THREAD);
        let (undefined, defined_parts) =
            (decider.terms.unknown(32, (0, u32::MAX.into()), everything), FxHashMap::default());
        Self {
            decider,
            shape,
            constant_bank,
            specials: FxHashMap::default(),
            undefined,
            defined_parts,
            assumptions: BTreeSet::new(),
        }
    }

    pub(crate) fn assume(&mut self, assumption: Assumption) {
        self.assumptions.insert(assumption);
    }

    /// Where a value of the PTX is not just a copy of an unwritten register, and what it is there.
    pub(crate) fn defined_part(&mut self, value: Term) -> (Condition, Term) {
        if value == self.undefined {
            return (Condition::FALSE, value);
        } else if let Some(&known) = self.defined_parts.get(&value) {
            return known;
        }
        let (&Node::Select(test, yes, no), true) =
            (self.terms.node(value), self.terms.depends_on(value, Dependence::UNDEFINED))
        else {
            return (Condition::TRUE, value);
        };
        let (yes, no) = (self.defined_part(yes), self.defined_part(no));
        let part = match (yes.0, no.0) {
            (Condition::FALSE, _) => no.1,
            (_, Condition::FALSE) => yes.1,
            _ => self.terms.select(test, yes.1, no.1),
        };
        let defined = self.terms.logic.choose(test, yes.0, no.0);
        self.defined_parts.insert(value, (defined, part));
        (defined, part)
    }

    /// The least and the greatest value that CUDA and the kernel's attributes allow.
    fn bounds_of(&self, special: Special) -> (u32, u32) {
        const MAX_CLUSTER: u32 = 16;
        let (Shape { max_threads, block, cluster }, index) = (self.shape, |axis| axis as usize);
        let below = |(_, count): (u32, u32)| (0, count.max(1) - 1);
        match special {
            Special::BlockDim(axis) => block.map_or((1, max_threads.min([1024, 1024, 64][index(axis)])), |block| {
                (block[index(axis)], block[index(axis)])
            }),
            Special::GridDim(axis) | Special::ClusterCount(axis) => {
                (1, if axis == Axis::X { i32::MAX as u32 } else { 65_535 })
            }
            Special::ClusterDim(axis) => {
                cluster.map_or((1, MAX_CLUSTER), |cluster| (cluster[index(axis)], cluster[index(axis)]))
            }
            Special::ClusterSize => {
                cluster.map_or((1, MAX_CLUSTER), |cluster| (cluster.iter().product(), cluster.iter().product()))
            }
            Special::ThreadId(axis) => below(self.bounds_of(Special::BlockDim(axis))),
            Special::BlockId(axis) | Special::ClusterId(axis) => below(self.bounds_of(Special::GridDim(axis))),
            Special::BlockInCluster(axis) => below(self.bounds_of(Special::ClusterDim(axis))),
            Special::ClusterRank => below(self.bounds_of(Special::ClusterSize)),
            Special::IsExplicitCluster => (0, 1),
            Special::LaneId => (0, 31),
            Special::WarpId => (0, 63),
            Special::DynamicSharedSize => (0, 1 << 18),
            _ => (0, u32::MAX),
        }
    }

    pub(crate) fn special(&mut self, special: Special) -> Term {
        let (least, greatest) = self.bounds_of(special);
        let varies = matches!(special, Special::ThreadId(_) | Special::LaneId);
        let dependence = if varies { Dependence::LANE } else { Dependence::default() };
        *self
            .specials
            .entry(special)
            .or_insert_with(|| self.decider.terms.unknown(32, (least.into(), greatest.into()), dependence))
    }

    /// Clears the bits of its operands that a warp operation ignores.
    pub(crate) fn normalise_exchange(&mut self, op: WarpOp, operands: &mut [Term]) {
        match op {
            WarpOp::Shuffle(_) => {
                operands[1] = self.terms.with_constant(Operator::And, operands[1], 0x1f);
                operands[2] = self.terms.with_constant(Operator::And, operands[2], 0x1f1f);
            }
            WarpOp::Ballot | WarpOp::All | WarpOp::Any | WarpOp::Same => {
                let holds = self.terms.is_nonzero(operands[0]);
                operands[0] = self.terms.truth(holds);
            }
            _ => {}
        }
    }
}
