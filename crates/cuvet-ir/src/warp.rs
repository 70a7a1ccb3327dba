//! Operations whose result in one lane depends on other lanes of the warp.

use crate::matrix::MatrixOp;

pub const WARP_SIZE: usize = 32;

/// One word for each lane.
pub type Warp = [u32; WARP_SIZE];

/// The lanes in `mask`, lowest first.
#[inline]
pub fn lanes_of(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

/// Each variant's comment gives its operands as `inputs -> outputs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WarpOp {
    /// Only meets.
    Sync,
    /// `value, lane or distance, clamp and segment mask -> value, in range`
    Shuffle(ShuffleMode),
    /// `predicate -> mask`
    Ballot,
    /// `predicate -> predicate`
    All,
    Any,
    /// Whether the predicate is the same in every member.
    Same,
    /// `value (1 or 2 words) -> mask of the members that hold the same`
    MatchAny,
    /// `value (1 or 2 words) -> the members if all hold the same or else 0, whether they do`
    MatchAll,
    /// `value -> value`
    Reduce(Reduction),
    /// `value -> the lowest member's value`
    First,
    /// `-> the lowest member, whether this lane is it`
    Elect,
    /// As the operation declares. It reads every lane, member or not.
    Matrix(MatrixOp),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShuffleMode {
    Index,
    Up,
    Down,
    Butterfly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Add,
    MinSigned,
    MinUnsigned,
    MaxSigned,
    MaxUnsigned,
    And,
    Or,
    Xor,
}

impl ShuffleMode {
    /// The lane that `lane` reads, or `None` if that is out of range and it keeps its own value.
    #[inline(always)]
    pub fn source(self, lane: u32, operand: u32, control: u32) -> Option<u32> {
        let (operand, segment) = (operand & 31, (control >> 8) & 31);
        let first = lane & segment;
        let bound = first | (control & 31 & !segment);
        let source = match self {
            ShuffleMode::Up => return lane.checked_sub(operand).filter(|&source| source >= bound),
            ShuffleMode::Down => lane + operand,
            ShuffleMode::Butterfly => lane ^ operand,
            ShuffleMode::Index => first | (operand & !segment),
        };
        (source <= bound).then_some(source)
    }
}

impl Reduction {
    fn combine(self, a: u32, b: u32) -> u32 {
        match self {
            Reduction::Add => a.wrapping_add(b),
            Reduction::MinSigned => (a as i32).min(b as i32) as u32,
            Reduction::MinUnsigned => a.min(b),
            Reduction::MaxSigned => (a as i32).max(b as i32) as u32,
            Reduction::MaxUnsigned => a.max(b),
            Reduction::And => a & b,
            Reduction::Or => a | b,
            Reduction::Xor => a ^ b,
        }
    }
}

impl WarpOp {
    /// Whether it orders its lanes' accesses to memory. `ldmatrix` does, since the whole warp makes its load.
    pub fn orders_memory(self) -> bool {
        matches!(self, WarpOp::Sync | WarpOp::Matrix(MatrixOp::RowsToTiles(_)))
    }

    /// Computes the outputs of `members`, which is not empty, from their inputs.
    pub fn evaluate(self, members: u32, inputs: &[&Warp], outputs: &mut [Warp]) {
        let ballot = || (0..WARP_SIZE).fold(0, |mask, lane| mask | u32::from(inputs[0][lane] != 0) << lane) & members;
        let matching = |lane: usize| {
            let unlike = |input: &Warp| {
                (0..WARP_SIZE).fold(0, |mask, other| mask | u32::from(input[other] != input[lane]) << other)
            };
            inputs.iter().fold(members, |same, input| same & !unlike(input))
        };
        let first = members.trailing_zeros() as usize % WARP_SIZE;
        match self {
            WarpOp::Sync => {}
            WarpOp::Shuffle(mode) => {
                for lane in 0..WARP_SIZE {
                    let source = mode.source(lane as u32, inputs[1][lane], inputs[2][lane]);
                    let from = source.map_or(lane, |source| source as usize % WARP_SIZE);
                    // What a lane that takes no part supplies is unspecified.
                    outputs[0][lane] = if members >> from & 1 == 1 { inputs[0][from] } else { 0 };
                    outputs[1][lane] = source.is_some().into();
                }
            }
            WarpOp::Ballot => outputs[0].fill(ballot()),
            WarpOp::All => outputs[0].fill((ballot() == members).into()),
            WarpOp::Any => outputs[0].fill((ballot() != 0).into()),
            WarpOp::Same => outputs[0].fill([0, members].contains(&ballot()).into()),
            WarpOp::MatchAny => {
                let mut rest = members;
                while rest != 0 {
                    let same = matching(rest.trailing_zeros() as usize);
                    lanes_of(same).for_each(|lane| outputs[0][lane] = same);
                    rest &= !same;
                }
            }
            WarpOp::MatchAll => {
                let all = matching(first) == members;
                outputs[0].fill(if all { members } else { 0 });
                outputs[1].fill(all.into());
            }
            WarpOp::Reduce(reduction) => {
                let values = lanes_of(members).map(|lane| inputs[0][lane]);
                outputs[0].fill(values.reduce(|a, b| reduction.combine(a, b)).unwrap_or(0));
            }
            WarpOp::First => outputs[0].fill(inputs[0][first]),
            WarpOp::Matrix(op) => op.evaluate(inputs, outputs),
            WarpOp::Elect => {
                outputs[0].fill(first as u32);
                outputs[1] = std::array::from_fn(|lane| (lane == first).into());
            }
        }
    }
}
