//! What a proof gives, and why one fails, in words.

use std::fmt;

use cuvet_ir::Program;

use crate::effect::Point;
use crate::graph::MAX_RECURSION;
use crate::terms::{Condition, TRIALS};
use crate::witness::Hint;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Conclusion {
    Proved,
    /// Proved for the threads that keep within these bounds.
    Bounded {
        turns: Option<u32>,
        recurses: bool,
    },
    /// The reason is a clause in lower case.
    Unknown(String),
}

#[derive(Clone, Debug)]
pub struct Proof {
    pub conclusion: Conclusion,
    /// Each is a clause in lower case. The bounds come first.
    pub assumptions: Vec<String>,
    /// It is proved, and assumes nothing that a run could show to be false.
    pub is_complete: bool,
    /// Inputs that are worth a run, if the kernel is not proved.
    pub hints: Vec<Hint>,
}

impl Proof {
    pub fn unknown(reason: String) -> Self {
        Self { conclusion: Conclusion::Unknown(reason), assumptions: Vec::new(), is_complete: false, hints: Vec::new() }
    }
}

/// What a proof takes for granted beyond PTX that is well defined and free of races.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Assumption {
    Convergence,
    Contraction,
    NanPayloads,
    EarlySharedLoads,
    Caches,
    Routines,
    GridDependencies,
}

impl Assumption {
    /// Whether a run on the engine could show it to be false.
    pub(crate) fn is_testable(&self) -> bool {
        matches!(self, Self::Convergence | Self::EarlySharedLoads | Self::Routines)
    }
}

impl fmt::Display for Assumption {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Routines => {
                return write!(
                    f,
                    "ptxas's routines for integer and float division and for roots are right, as they are for {TRIALS} operands"
                );
            }
            Self::Convergence => "the SASS has a warp's lanes together wherever they exchange values or synchronize",
            Self::Contraction => "a product and a sum with no rounding of their own may be fused",
            Self::NanPayloads => "the sign and payload of a NaN do not matter",
            Self::EarlySharedLoads => "the shared memory that the SASS reads ahead of need is within the block's",
            Self::GridDependencies => "the SASS waits for and triggers other grids where the PTX does",
            Self::Caches => "the SASS invalidates the caches that an acquire needs it to",
        })
    }
}

impl Conclusion {
    /// Each is a clause in lower case.
    pub(crate) fn bounds(&self) -> Vec<String> {
        let &Self::Bounded { turns, recurses } = self else { return Vec::new() };
        let loops = turns.map(|turns| {
            format!(
                "no loop of the PTX whose end depends on the input takes more than {turns} turn{}",
                if turns == 1 { "" } else { "s" }
            )
        });
        loops
            .into_iter()
            .chain(recurses.then(|| format!("no function is on the stack more than {MAX_RECURSION} times")))
            .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Ptx,
    Sass,
}

/// An effect of one level for which the other has none.
#[derive(Clone, Debug)]
pub(crate) struct Mismatch {
    pub(crate) level: Level,
    pub(crate) point: Point,
    pub(crate) noun: &'static str,
    pub(crate) condition: Condition,
}

#[derive(Clone, Debug)]
pub(crate) enum Obstacle {
    Mismatch(Mismatch),
    /// The SASS may leave its stack frame or jump astray on this condition.
    Astray(Condition),
    /// Every thread of the PTX goes beyond the bounds.
    LongLoop,
    LongerLoop,
    Recursion,
    EscapingLocal,
    Unsupported(String),
    TooLarge,
}

impl Obstacle {
    pub(crate) fn point(&self) -> Option<(Level, Point)> {
        if let Obstacle::Mismatch(mismatch) = self { Some((mismatch.level, mismatch.point)) } else { None }
    }

    pub(crate) fn condition(&self) -> Option<Condition> {
        match self {
            Obstacle::Mismatch(Mismatch { condition, .. }) | Obstacle::Astray(condition) => Some(*condition),
            _ => None,
        }
    }

    pub(crate) fn describe(&self, ptx: &Program, sass: &Program) -> String {
        match self {
            &Obstacle::Mismatch(Mismatch { level, point, noun, .. }) => {
                let function = &if level == Level::Ptx { ptx } else { sass }.functions[point.0 as usize];
                let origin = function.origin_of(&function.code[point.1 as usize]);
                let (text, position) = (origin.text.trim(), origin.position);
                match level {
                    Level::Ptx => {
                        format!("the {noun} on line {position} of the PTX (`{text}`) was not found in the SASS")
                    }
                    Level::Sass => format!(
                        "the {noun} at {position:#x} in the SASS (`{text}`) was not shown to be one of the PTX's"
                    ),
                }
            }
            Obstacle::Astray(_) => {
                "the SASS was not shown to stay within its stack frame and jump tables, and to wait for its warp".into()
            }
            Obstacle::LongLoop => "a loop is too long to unroll".into(),
            Obstacle::LongerLoop => "a loop of the SASS was not shown to end when the PTX's does".into(),
            Obstacle::Recursion => "it is recursive".into(),
            Obstacle::EscapingLocal => "it passes on the address of a local variable".into(),
            Obstacle::Unsupported(what) => format!("the prover cannot follow {what}"),
            Obstacle::TooLarge => "it is too large for the prover".into(),
        }
    }
}
