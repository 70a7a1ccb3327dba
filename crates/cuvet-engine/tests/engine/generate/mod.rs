//! Generates programs that end and are free of races, so that every legal schedule gives one result.
//!
//! Control flow is structured, and loops are counted. A thread writes only its own slots of memory, reads others'
//! only between barriers, and shares counters only through commutative atomics whose results it ignores. Variables
//! start as uniform, affine and per-lane values, since the engine has other code for each.

mod writer;

use cuvet_ir::address_map::{LOCAL_WINDOW, SHARED_WINDOW, STACK_TOP};
use cuvet_ir::pure::{AtomicOp, BitOp, IntOp, LongOp, Sign, SingleOp};
use cuvet_ir::{
    Access, Axis, BarrierKind, Callee, Convergence, Dim3, Function, FunctionId, Op, Program, Pure, Reduction, Reg,
    ShuffleMode, Space, Special, Src, Update, WarpOp,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::support::{Asm, BLOCK, sources};

const VARIABLES: usize = 8;
/// No block has more threads, even with its rows padded.
const SLOTS: u32 = 512;
/// Each block has this layout in shared memory, and again in its part of the buffer.
const AREA: u32 = 64 * SLOTS;
const CELLS: u32 = 0;
const DENSE: u32 = AREA;
const ROWS: u32 = 2 * AREA;
const READ_ONLY: u32 = 3 * AREA;
const OUTPUT: u32 = 4 * AREA;
const COUNTERS: u32 = 5 * AREA;
const EXCHANGE: u32 = COUNTERS + 1024;
const TICKETS: u32 = EXCHANGE + 4 * SLOTS;
pub(crate) const BLOCK_BYTES: u32 = 6 * AREA;

const REDUCTIONS: [Pure; 6] = [
    Pure::Int(IntOp::Add),
    Pure::Int(IntOp::MinSigned),
    Pure::Int(IntOp::MaxUnsigned),
    Pure::Bit(BitOp::Xor),
    Pure::Long(LongOp::Add),
    Pure::Atomic(AtomicOp::XorLong),
];

#[derive(Clone, Copy, Debug)]
enum Operand {
    Variable(usize),
    Constant(u32),
    Special(Special),
    /// The thread's linear index in its block.
    Index,
}

#[derive(Clone, Copy, Debug)]
enum Pattern {
    /// At this offset in a cell of 64 bytes, so that accesses of different sizes overlap.
    Cell(u32),
    Dense,
    /// Dense within each row of the block, with a gap after it.
    Rows,
    /// At any index, in memory that nothing writes. A store goes to the cell instead.
    ReadOnly(Operand),
}

#[derive(Clone, Copy, Debug)]
struct Location {
    space: Space,
    is_generic: bool,
    bytes: u8,
    signed: bool,
    pattern: Pattern,
    /// Whether the address is computed in a way that hides its pattern.
    is_opaque: bool,
    /// The part of the address that is in the instruction.
    offset: i32,
}

/// A number is a variable's. Results go to that variable and those after it.
#[derive(Clone, Debug)]
enum Statement {
    Pure(Pure, usize, [Operand; 4]),
    /// The 64-bit index arithmetic that the simplifier fuses.
    Index(usize, Sign, Operand, u32, usize),
    Load(usize, Location),
    Store(Location, usize),
    /// One of [`REDUCTIONS`], on the counter that the first operand picks.
    Reduce(usize, Location, [Operand; 2]),
    /// A call of the second function, or of the one that the operand picks.
    Call(usize, Option<Operand>),
    /// An exit from the kernel, or a return from a function, for some threads.
    Leave(Operand, u32),
    Guarded(usize, bool, Box<Statement>),
    If {
        condition: Condition,
        converges: bool,
        then: Vec<Statement>,
        otherwise: Vec<Statement>,
    },
    Switch(Operand, [Vec<Statement>; 2]),
    Loop(Operand, Vec<Statement>),
    // All live threads of the block must reach those below.
    Barrier(BarrierKind, usize, Operand),
    /// Passes a value to another thread through shared memory.
    Exchange(usize, [Operand; 2]),
    /// Among the whole warp, or among the lanes that take a branch.
    Warp(WarpOp, usize, [Operand; 2], Option<Condition>),
    /// An atomic whose result is used, on the thread's own word.
    Ticket(usize, Location, Operand),
}

#[derive(Clone, Copy, Debug)]
struct Condition(Pure, [Operand; 2]);

#[derive(Clone, Copy, Debug)]
enum Mistake {
    Misaligned(u32),
    /// A dense access whose last thread is past the end.
    PastTheEnd,
    Wild(u32),
}

#[derive(Clone, Debug)]
pub(crate) struct Case {
    pub(crate) grid: Dim3,
    pub(crate) block: Dim3,
    body: Vec<Statement>,
    callees: [Vec<Statement>; 2],
    /// A last access, which may be a store, that one thread gets wrong.
    mistake: Option<(Mistake, Location, bool)>,
}

fn variable() -> impl Strategy<Value = usize> {
    0..VARIABLES
}

fn operand() -> BoxedStrategy<Operand> {
    let specials = [Axis::ALL.map(Special::ThreadId), [Special::LaneId, Special::WarpId, BLOCK]].concat();
    let constant =
        prop_oneof![4 => 0..40u32, 1 => select(vec![255, 1 << 31, u32::MAX, u32::MAX - 70]), 1 => any::<u32>()];
    prop_oneof![
        5 => variable().prop_map(Operand::Variable),
        3 => constant.prop_map(Operand::Constant),
        1 => select(specials).prop_map(Operand::Special),
        1 => Just(Operand::Index),
    ]
    .boxed()
}

fn operands<const N: usize>() -> impl Strategy<Value = [Operand; N]> {
    [(); N].map(|()| operand())
}

fn pure_op() -> impl Strategy<Value = Pure> {
    use {BitOp as B, IntOp as I, LongOp as L};
    let int = [I::Move, I::Move, I::Select, I::Add, I::Add3, I::Sub, I::Mul, I::MulAdd, I::ShiftAdd, I::AddCarryOut];
    let tests = [I::Equal, I::NotEqual, I::LessSigned, I::LessUnsigned, I::AtMostSigned, I::AtMostUnsigned];
    let other = [I::MinSigned, I::MaxUnsigned, I::Div(Sign::Signed), I::Rem(Sign::Unsigned), I::MulHigh(Sign::Signed)];
    let bits =
        [B::And, B::Or, B::Xor, B::ShiftLeft, B::ShiftRightSigned, B::ShiftRightUnsigned, B::FunnelLeft, B::Permute];
    let long = [L::Add, L::Sub, L::Mul, L::ShiftLeft, L::MulAddWideSigned, L::MulAddWideUnsigned, L::LessSigned];
    let ops = int.into_iter().chain(tests).chain(other).map(Pure::from);
    let ops = ops.chain(bits.map(Pure::from)).chain(long.map(Pure::from));
    select(ops.chain([SingleOp::Add, SingleOp::Fma].map(Pure::from)).collect::<Vec<_>>())
}

fn condition() -> impl Strategy<Value = Condition> {
    let ops = vec![IntOp::LessUnsigned.into(), IntOp::LessSigned.into(), IntOp::NotEqual.into(), BitOp::And.into()];
    (select(ops), operands()).prop_map(|(op, operands)| Condition(op, operands))
}

fn location() -> impl Strategy<Value = Location> {
    let pattern = prop_oneof![
        (0..64u32).prop_map(Pattern::Cell),
        Just(Pattern::Dense),
        Just(Pattern::Rows),
        operand().prop_map(Pattern::ReadOnly),
    ];
    let space = select(vec![Space::Global, Space::Global, Space::Shared, Space::Local]);
    (space, any::<[bool; 3]>(), 0..6u32, pattern, select(vec![0, 0, 64, -3])).prop_map(
        |(space, [is_generic, signed, is_opaque], size, pattern, offset)| Location {
            space,
            is_generic,
            bytes: 1 << size,
            signed: signed && size < 2,
            pattern,
            is_opaque,
            offset,
        },
    )
}

/// Statements that any set of threads may run. Only the kernel's own reach memory or make calls.
fn divergent(is_kernel: bool) -> BoxedStrategy<Statement> {
    let arithmetic = prop_oneof![
        6 => (pure_op(), variable(), operands()).prop_map(|(op, to, from)| Statement::Pure(op, to, from)),
        1 => (variable(), any::<bool>(), operand(), 0..5u32, variable())
            .prop_map(|(to, signed, index, shift, base)| Statement::Index(to, Sign::signed_if(signed), index, shift, base)),
    ];
    let simple = match is_kernel {
        false => arithmetic.boxed(),
        true => prop_oneof![
            8 => arithmetic,
            3 => (variable(), location()).prop_map(|(to, from)| Statement::Load(to, from)),
            3 => (location(), variable()).prop_map(|(to, from)| Statement::Store(to, from)),
            2 => (0..REDUCTIONS.len(), location(), operands()).prop_map(|(op, to, from)| Statement::Reduce(op, to, from)),
            1 => (variable(), prop::option::of(operand())).prop_map(|(to, pick)| Statement::Call(to, pick)),
        ]
        .boxed(),
    };
    let leaf = prop_oneof![
        24 => simple.clone(),
        8 => (variable(), any::<bool>(), simple).prop_map(|(reg, holds, inner)| Statement::Guarded(reg, holds, inner.into())),
        1 => (operand(), 0..8u32).prop_map(|(operand, key)| Statement::Leave(operand, key)),
    ];
    leaf.prop_recursive(2, 24, 4, |inner| {
        let block = || vec(inner.clone(), 0..4);
        prop_oneof![
            3 => (condition(), any::<bool>(), block(), block())
                .prop_map(|(condition, converges, then, otherwise)| Statement::If { condition, converges, then, otherwise }),
            1 => (operand(), [block(), block()]).prop_map(|(key, cases)| Statement::Switch(key, cases)),
            2 => (operand(), block()).prop_map(|(count, body)| Statement::Loop(count, body)),
        ]
    })
    .boxed()
}

fn convergent() -> BoxedStrategy<Statement> {
    use {BarrierKind as B, ShuffleMode as S, WarpOp as W};
    let shuffles = [S::Index, S::Up, S::Down, S::Butterfly].map(W::Shuffle);
    let others = [W::Ballot, W::All, W::Any, W::Same, W::MatchAny, W::Reduce(Reduction::Add), W::First];
    prop_oneof![
        1 => (select(vec![B::Sync, B::Count, B::All, B::Any]), variable(), operand())
            .prop_map(|(kind, to, vote)| Statement::Barrier(kind, to, vote)),
        1 => (variable(), operands()).prop_map(|(to, from)| Statement::Exchange(to, from)),
        3 => (select([&shuffles[..], &others].concat()), variable(), operands(), prop::option::of(condition()))
            .prop_map(|(op, to, from, among)| Statement::Warp(op, to, from, among)),
    ]
    .boxed()
}

pub(crate) fn case() -> impl Strategy<Value = Case> {
    let lines = [1, 31, 32, 45, 64, 256, 300].map(|x| Dim3::new(x, 1, 1));
    let others = [(8, 5, 1), (16, 18, 1), (32, 3, 1), (7, 9, 1), (1, 40, 1), (5, 4, 3), (8, 6, 6), (24, 11, 1)];
    let blocks = [&lines[..], &others.map(|(x, y, z)| Dim3::new(x, y, z))].concat();
    let in_step = vec(prop_oneof![divergent(true), convergent()], 1..4);
    let statement = prop_oneof![
        12 => divergent(true),
        4 => convergent(),
        1 => in_step.prop_map(|body| Statement::Loop(Operand::Constant(2), body)),
        1 => (variable(), location(), operand()).prop_map(|(to, at, term)| Statement::Ticket(to, at, term)),
    ];
    let callee = || vec(divergent(false), 0..3);
    (1..4u32, select(blocks), vec(statement, 1..12), [callee(), callee()]).prop_map(|(blocks, block, body, callees)| {
        Case { grid: Dim3::new(blocks, 1, 1), block, body, callees, mistake: None }
    })
}

/// Programs in which one thread makes a bad access, unless it has exited.
pub(crate) fn faulty_case() -> impl Strategy<Value = Case> {
    let mistake = prop_oneof![
        any::<u32>().prop_map(Mistake::Misaligned),
        Just(Mistake::PastTheEnd),
        any::<u32>().prop_map(Mistake::Wild),
    ];
    (case(), mistake, location(), any::<bool>()).prop_map(|(mut case, mistake, location, stores)| {
        case.body.truncate(2);
        let bytes = if let Mistake::Misaligned(_) = mistake { location.bytes.max(2) } else { location.bytes };
        Case { mistake: Some((mistake, Location { bytes, ..location }, stores)), ..case }
    })
}
