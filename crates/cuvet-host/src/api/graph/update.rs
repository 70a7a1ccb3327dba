//! Which changes an executable graph takes.

use crate::abi::UpdateResult;
use crate::device::{Operation, Plan};

const TOPOLOGY_CHANGED: u32 = 2;
const NODE_TYPE_CHANGED: u32 = 3;
const PARAMETERS_CHANGED: u32 = 5;
const ATTRIBUTES_CHANGED: u32 = 8;

fn refusal(result: u32, node: u64) -> UpdateResult {
    UpdateResult { result, node, ..UpdateResult::default() }
}

/// For a graph that has no plan, since it has a cycle.
pub(super) fn cyclic() -> UpdateResult {
    refusal(TOPOLOGY_CHANGED, 0)
}

/// The `cudaGraphExecUpdateResult` if `new` cannot take the place of `old`.
pub(super) fn obstacle(old: &Operation, new: &Operation) -> Option<u32> {
    let is_line = |extent: cuvet_device::Extent| extent.height == 1 && extent.depth == 1;
    match (old, new) {
        _ if old.kind() != new.kind() => Some(NODE_TYPE_CHANGED),
        (Operation::Kernel(old), Operation::Kernel(new)) => {
            (old.launch.cooperative != new.launch.cooperative).then_some(ATTRIBUTES_CHANGED)
        }
        (Operation::Values(old), Operation::Values(new)) => {
            (!old.iter().map(|step| step.1.kind).eq(new.iter().map(|step| step.1.kind))).then_some(PARAMETERS_CHANGED)
        }
        (Operation::Conditional(old), Operation::Conditional(new)) => {
            ((old.kind, old.bodies.len()) != (new.kind, new.bodies.len())).then_some(PARAMETERS_CHANGED)
        }
        (Operation::Copy(old, _), Operation::Copy(new, _)) if !is_line(old.extent) || !is_line(new.extent) => {
            ((old.to, old.from, old.extent) != (new.to, new.from, new.extent)).then_some(PARAMETERS_CHANGED)
        }
        (Operation::Fill(old), Operation::Fill(new)) if !is_line(old.extent) || !is_line(new.extent) => {
            let [old, new] = [old, new].map(|fill| (fill.to.row_pitch, fill.extent, fill.element_bytes));
            (old != new).then_some(PARAMETERS_CHANGED)
        }
        _ => None,
    }
}

/// The steps that no other depends on, in the order of their making.
fn exits(plan: &Plan) -> Vec<usize> {
    let mut is_exit = vec![true; plan.steps.len()];
    plan.steps.iter().flat_map(|step| &step.after).for_each(|&earlier| is_exit[earlier] = false);
    (0..is_exit.len()).filter(|&index| is_exit[index]).collect()
}

/// The index in `new` of each step of `old`. As on a GPU, the exits are paired in order, and then the dependencies of
/// each pair in the order of their edges.
fn pair(old: &Plan, new: &Plan) -> Result<Vec<usize>, UpdateResult> {
    let (old_exits, new_exits) = (exits(old), exits(new));
    if old.steps.len() != new.steps.len() {
        return Err(refusal(TOPOLOGY_CHANGED, 0));
    } else if old_exits.len() != new_exits.len() {
        return Err(refusal(TOPOLOGY_CHANGED, new_exits.last().map_or(0, |&exit| new.steps[exit].node)));
    }
    let (mut partners, mut is_taken) = (vec![None; old.steps.len()], vec![false; new.steps.len()]);
    let mut pending: Vec<_> =
        old_exits.into_iter().zip(new_exits).map(|(ours, theirs)| (ours, theirs, theirs)).collect();
    while let Some((ours, theirs, follower)) = pending.pop() {
        if partners[ours] == Some(theirs) {
            continue;
        } else if partners[ours].replace(theirs).is_some() || std::mem::replace(&mut is_taken[theirs], true) {
            return Err(refusal(TOPOLOGY_CHANGED, new.steps[follower].node));
        }
        let (old, new) = (&old.steps[ours], &new.steps[theirs]);
        if old.after.len() != new.after.len() {
            return Err(refusal(TOPOLOGY_CHANGED, new.node));
        }
        pending.extend(old.after.iter().zip(&new.after).map(|(&old, &new)| (old, new, theirs)));
    }
    // Every step leads to an exit, and so has its partner.
    Ok(partners.into_iter().flatten().collect())
}

/// `old` with the parameters of `new`. It goes on knowing its nodes by their first handles.
pub(super) fn updated(old: &Plan, new: &Plan) -> Result<Plan, UpdateResult> {
    let mut plan = Plan { conditions: new.conditions.clone(), ..old.clone() };
    for (step, partner) in plan.steps.iter_mut().zip(pair(old, new)?) {
        let partner = &new.steps[partner];
        if let Some(result) = obstacle(&step.operation, &partner.operation) {
            return Err(refusal(result, partner.node));
        }
        step.child = step.child.as_ref().zip(partner.child.as_ref()).map(|(old, new)| updated(old, new)).transpose()?;
        step.bodies =
            step.bodies.iter().zip(&partner.bodies).map(|(old, new)| updated(old, new)).collect::<Result<_, _>>()?;
        (step.operation, step.site) = (partner.operation.clone(), partner.site.clone());
    }
    Ok(plan)
}
