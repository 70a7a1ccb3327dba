//! Finds the instructions that may use a `wgmma`'s result before the wait for its group.
//!
//! This is a forward dataflow analysis within one function. A move only passes a result on, since compilers put those
//! between the statements of correct code. It follows every path, so the fast pass confirms each use as it runs.

use cuvet_ir::pure::IntOp;
use cuvet_ir::{AsyncOp, Function, Instr, InstrClass, Op, Queue, Reg, Space, Src};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Indices of products, each with the fewest commits that may have followed it.
type Products = SmallVec<[(u32, u32); 2]>;
type InFlight = FxHashMap<Reg, Products>;

/// Whether it has changed.
fn join(into: &mut Products, from: &Products) -> bool {
    from.iter().fold(false, |has_changed, &(product, commits)| {
        let Some(known) = into.iter_mut().find(|known| known.0 == product) else {
            into.push((product, commits));
            return true;
        };
        let is_fewer = commits < known.1;
        known.1 = known.1.min(commits);
        is_fewer || has_changed
    })
}

fn join_all(into: &mut InFlight, from: &InFlight) -> bool {
    from.iter().fold(false, |has_changed, (&reg, products)| join(into.entry(reg).or_default(), products) | has_changed)
}

fn products_in(state: &InFlight, sources: &[Src]) -> Products {
    let mut all = Products::new();
    sources.iter().filter_map(|src| state.get(&src.reg()?)).for_each(|products| _ = join(&mut all, products));
    all
}

/// Gives the products whose results the instruction uses.
fn step(state: &mut InFlight, function: &Function, instr: &Instr, index: u32) -> Products {
    let only_moves = matches!(function.attributes_of(instr).class, InstrClass::Copy | InstrClass::Select);
    let (used, results): (&[Src], Products) = match instr.op {
        Op::Async(AsyncOp::Commit(Queue::Products)) if instr.guard.is_none() => {
            state.values_mut().flatten().for_each(|product| product.1 += 1);
            Default::default()
        }
        Op::Async(AsyncOp::Wait { queue: Queue::Products, pending, .. }) if instr.guard.is_none() => {
            state.values_mut().for_each(|products| products.retain(|product| product.1 <= pending));
            state.retain(|_, products| !products.is_empty());
            Default::default()
        }
        Op::WarpgroupMma(mma) => (&instr.src[..mma.places().sums], [(index, 0)].into_iter().collect()),
        Op::Pure(op) if only_moves || op == IntOp::Move.into() => (&[], products_in(state, &instr.src)),
        // Unoptimised code keeps its variables on the stack, and passes them to functions.
        Op::Store(access) if access.space == Space::Local => Default::default(),
        Op::Call(_) | Op::Return | Op::Hook(_) => Default::default(),
        _ => (&instr.src, Products::new()),
    };
    let used = products_in(state, used);
    for &reg in &instr.dst {
        if instr.guard.is_none() {
            state.remove(&reg);
        }
        if !results.is_empty() {
            join(state.entry(reg).or_default(), &results);
        }
    }
    used
}

/// By index, with the indices of the products that each may meet in flight.
pub(crate) fn early_uses(function: &Function) -> FxHashMap<u32, Vec<u32>> {
    let (mut uses, mut at_labels) = (FxHashMap::default(), FxHashMap::<u32, InFlight>::default());
    let mut has_changed = function.code.iter().any(|instr| matches!(instr.op, Op::WarpgroupMma(_)));
    while std::mem::take(&mut has_changed) {
        let mut state = InFlight::default();
        for (instr, index) in function.code.iter().zip(0..) {
            at_labels.get(&index).into_iter().for_each(|incoming| _ = join_all(&mut state, incoming));
            let used = step(&mut state, function, instr, index);
            if !used.is_empty() {
                uses.insert(index, used.iter().map(|product| product.0).collect());
            }
            for label in instr.op.targets() {
                has_changed |= join_all(at_labels.entry(label.0).or_default(), &state) && label.0 <= index;
            }
            if instr.guard.is_none() && instr.op.never_falls_through() {
                state.clear();
            }
        }
    }
    uses
}
