//! One launch with its PTX, and the passes that shrink it.

use std::ops::Range;

use cuvet_check::saved_launch::{Piece, Variable};
use cuvet_check::{Level, SavedLaunch};
use cuvet_report::Finding;
use cuvet_sass::Cubin;

use super::ptx_passes::{Delete, Forward, Propagate, Settle, Unguard};
use super::{Pass, Reducer, reproducer};
use crate::Assembler;
use crate::ptx::Listing;
use crate::verdicts::miscompilation;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    pub ptx: String,
    pub launch: SavedLaunch,
}

/// In the order that shrinks soonest.
pub fn passes() -> [&'static dyn Pass<Case>; 7] {
    [&Shape, &Delete, &Settle, &Forward, &Propagate, &Unguard, &Input]
}

impl Case {
    pub fn instructions(&self) -> usize {
        Listing::new(&self.ptx).map_or(0, |listing| listing.lines().len())
    }

    /// The finding, if ptxas gets this launch wrong and the PTX has no error of its own.
    pub fn miscompilation(&self, assembler: &Assembler) -> Option<Finding> {
        let harness = assembler.load(&self.ptx, assembler.assemble(&self.ptx, &[]).ok()?).ok()?;
        // This run has a limit, and an edit may have made a loop endless.
        harness.run(&self.launch, Level::Ptx).ok()??;
        miscompilation(&harness.check(&self.launch).ok()?).cloned()
    }

    /// The first simpler case that is ptxas's fault alone. A library's race that the program's check excused is an
    /// error in PTX without lines, so until then it is enough that the levels differ.
    pub(super) fn without_own_errors(self, assembler: &Assembler, threads: usize) -> Option<Self> {
        let differs = |case: &Self| case.levels_differ(assembler) == Some(true);
        let stop =
            |case: &Self, _: &str| case.miscompilation(assembler).map_or(Ok(()), |_| Err(Box::new(case.clone())));
        let stopped = Reducer { passes: &passes(), fails: &differs, threads }.run(Some(self).filter(differs)?, stop);
        stopped.err().map(|case| *case)
    }

    fn levels_differ(&self, assembler: &Assembler) -> Option<bool> {
        let harness = assembler.load(&self.ptx, assembler.assemble(&self.ptx, &[]).ok()?).ok()?;
        let differ = harness.run(&self.launch, Level::Ptx).ok()?? != harness.run(&self.launch, Level::Sass).ok()??;
        Some(differ || harness.missing_wait(&self.launch.kernel).is_some())
    }

    /// The memory as the PTX leaves it.
    pub fn expected(&self, assembler: &Assembler) -> Option<SavedLaunch> {
        let harness = assembler.load(&self.ptx, assembler.assemble(&self.ptx, &[]).ok()?).ok()?;
        harness.run(&self.launch, Level::Ptx).ok()?
    }

    /// The launch as a [whole program](reproducer).
    pub fn program(&self, assembler: &Assembler) -> Option<String> {
        let (mut case, mut expected) = (self.clone(), self.expected(assembler)?);
        // A variable that should keep its initial value may be the one that goes wrong.
        let cubin = Cubin::parse(&assembler.assemble(&self.ptx, &[]).ok()?).ok()?;
        for variable in cubin.variables().iter().filter(|variable| variable.relocations.is_empty()) {
            for state in [&mut case.launch, &mut expected] {
                if state.variables.iter().all(|own| own.name != variable.name) {
                    let data = vec![Piece { offset: 0, bytes: variable.initial.clone() }];
                    state.variables.push(Variable { name: variable.name.clone(), data });
                }
            }
        }
        let parameters = &cubin.kernel(&self.launch.kernel)?.parameters;
        reproducer(&case, &expected, &parameters.iter().map(|parameter| parameter.offset).collect::<Vec<_>>())
    }
}

/// Halves an axis of the grid or the block. Each halving that is left is a place.
struct Shape;

impl Shape {
    fn halvings(launch: &SavedLaunch) -> Vec<usize> {
        let sizes = launch.block.into_iter().chain(launch.grid).enumerate();
        sizes.flat_map(|(axis, size)| (0..size.max(1).ilog2()).map(move |_| axis)).collect()
    }
}

impl Pass<Case> for Shape {
    fn name(&self) -> &'static str {
        "fewer threads"
    }

    fn count(&self, case: &Case) -> usize {
        Self::halvings(&case.launch).len()
    }

    fn apply(&self, case: &Case, places: Range<usize>) -> Option<Case> {
        let mut case = case.clone();
        for &axis in Self::halvings(&case.launch).get(places)? {
            *case.launch.block.iter_mut().chain(&mut case.launch.grid).nth(axis)? /= 2;
        }
        Some(case)
    }
}

/// Cuts the end off an allocation. Each halving that is left is a place.
struct Input;

impl Input {
    const SMALLEST: u64 = 16;

    fn halvings(launch: &SavedLaunch) -> Vec<usize> {
        let sizes = launch.allocations.iter().map(|allocation| allocation.size / Self::SMALLEST).enumerate();
        sizes.flat_map(|(index, size)| (0..size.max(1).ilog2()).map(move |_| index)).collect()
    }
}

impl Pass<Case> for Input {
    fn name(&self) -> &'static str {
        "less input"
    }

    fn count(&self, case: &Case) -> usize {
        Self::halvings(&case.launch).len()
    }

    fn apply(&self, case: &Case, places: Range<usize>) -> Option<Case> {
        let mut case = case.clone();
        for &index in Self::halvings(&case.launch).get(places)? {
            let allocation = &mut case.launch.allocations[index];
            let size = (allocation.size / 2).next_multiple_of(Self::SMALLEST);
            allocation.data.retain(|piece| piece.offset < size);
            allocation.data.iter_mut().for_each(|piece| piece.bytes.truncate((size - piece.offset) as usize));
            allocation.size = size;
        }
        Some(case)
    }
}
