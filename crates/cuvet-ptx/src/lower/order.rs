//! Orders basic blocks so that threads which always run the earliest one meet again as soon as they can.
//!
//! A join comes after all its branches, and a loop is unbroken and comes before its exits. Otherwise the blocks
//! keep the order of the text.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Block(usize),
    /// The end of the loop with this header, where threads gather before they go round again.
    Latch(usize),
}

enum Work {
    Emit(Step),
    /// Blocks to order, of which the first is the entry. Edges into the entry are left out.
    Region(Vec<usize>),
}

struct Graph<'a> {
    successors: &'a [Vec<usize>],
    predecessors: Vec<Vec<usize>>,
    /// Marks the blocks of the region in hand.
    region: Vec<usize>,
    visited: Vec<usize>,
    component: Vec<usize>,
}

const NONE: usize = usize::MAX;

impl Graph<'_> {
    /// The blocks of region `id` that its entry reaches, in reverse postorder.
    fn reach(&mut self, id: usize, entry: usize) -> Vec<usize> {
        let (mut finished, mut path) = (Vec::new(), vec![(entry, 0)]);
        self.visited[entry] = id;
        while let Some((block, edge)) = path.pop() {
            let Some(&next) = self.successors[block].get(edge) else {
                finished.push(block);
                continue;
            };
            path.push((block, edge + 1));
            if self.region[next] == id && std::mem::replace(&mut self.visited[next], id) != id {
                path.push((next, 0));
            }
        }
        finished.reverse();
        finished
    }

    /// The strongly connected components, by Kosaraju's method. Each starts with a block through which it is entered.
    fn components(&mut self, id: usize, blocks: &[usize]) -> Vec<Vec<usize>> {
        blocks.iter().for_each(|&block| self.component[block] = NONE);
        let mut all: Vec<Vec<usize>> = Vec::new();
        for &first in blocks {
            if self.component[first] != NONE {
                continue;
            }
            self.component[first] = all.len();
            let (mut members, mut next) = (vec![first], usize::from(first == blocks[0]));
            while let Some(&member) = members.get(next) {
                for &before in &self.predecessors[member] {
                    if self.visited[before] == id && self.component[before] == NONE {
                        self.component[before] = all.len();
                        members.push(before);
                    }
                }
                next += 1;
            }
            all.push(members);
        }
        all
    }

    /// The region's components, each after all that lead to it.
    fn sorted(&mut self, id: usize, region: &[usize]) -> Vec<Vec<usize>> {
        region.iter().for_each(|&block| self.region[block] = id);
        let blocks = self.reach(id, region[0]);
        let mut components = self.components(id, &blocks);
        let onward = |block: usize| {
            let inside = self.successors[block].iter().filter(|&&next| self.region[next] == id && next != region[0]);
            inside.map(|&next| self.component[next]).filter(|&other| other != self.component[block]).collect::<Vec<_>>()
        };
        let mut waiting = vec![0; components.len()];
        blocks.iter().flat_map(|&block| onward(block)).for_each(|component| waiting[component] += 1);
        let (mut ready, mut sorted) = (BinaryHeap::from([Reverse(region[0])]), Vec::new());
        while let Some(Reverse(first)) = ready.pop() {
            let members = std::mem::take(&mut components[self.component[first]]);
            for component in members.iter().flat_map(|&block| onward(block)) {
                waiting[component] -= 1;
                if waiting[component] == 0 {
                    ready.push(Reverse(components[component][0]));
                }
            }
            sorted.push(members);
        }
        sorted
    }
}

/// Block 0 is the entry, and no edge leads to it. Blocks that it does not reach are left out.
pub(super) fn arrange(successors: &[Vec<usize>]) -> Vec<Step> {
    let count = successors.len();
    let mut predecessors = vec![Vec::new(); count];
    for (block, targets) in successors.iter().enumerate() {
        targets.iter().for_each(|&target| predecessors[target].push(block));
    }
    let unset = || vec![NONE; count];
    let mut graph = Graph { successors, predecessors, region: unset(), visited: unset(), component: unset() };
    let (mut steps, mut work, mut regions) = (Vec::new(), vec![Work::Region((0..count).collect())], 0);
    while let Some(next) = work.pop() {
        let region = match next {
            Work::Region(region) => region,
            // A loop that goes round only from its last block gathers its threads there.
            Work::Emit(Step::Latch(header)) if goes_round_once(&graph, header, &steps) => continue,
            Work::Emit(step) => {
                steps.push(step);
                continue;
            }
        };
        regions += 1;
        for members in graph.sorted(regions, &region).into_iter().rev() {
            match members[..] {
                [block] => work.push(Work::Emit(Step::Block(block))),
                _ => work.extend([Work::Emit(Step::Latch(members[0])), Work::Region(members)]),
            }
        }
    }
    steps
}

/// Whether the last of `steps` holds the only edge back to `header`, and is in no inner loop.
fn goes_round_once(graph: &Graph, header: usize, steps: &[Step]) -> bool {
    let Some(&Step::Block(last)) = steps.last() else { return false };
    // The regions made since the loop's own are those of its inner loops.
    let inside = |block: usize| graph.region[block] >= graph.region[header];
    graph.region[last] == graph.region[header]
        && !graph.successors[last].contains(&last)
        && graph.predecessors[header].iter().all(|&before| before == last || !inside(before))
}

#[cfg(test)]
mod tests {
    use super::Step::{Block, Latch};
    use super::*;

    fn order(successors: &[&[usize]]) -> Vec<Step> {
        arrange(&successors.iter().map(|targets| targets.to_vec()).collect::<Vec<_>>())
    }

    #[test]
    fn a_join_follows_a_branch_that_was_written_after_it() {
        assert_eq!(order(&[&[1, 3], &[2], &[], &[2]]), [0, 1, 3, 2].map(Block));
    }

    #[test]
    fn an_exit_follows_the_whole_loop() {
        assert_eq!(order(&[&[1], &[2, 3], &[], &[1]]), [0, 1, 3, 2].map(Block));
    }

    #[test]
    fn a_continue_waits_at_the_end_of_the_loop() {
        assert_eq!(order(&[&[1], &[1, 2], &[1, 3], &[]]), [Block(0), Block(1), Block(2), Latch(1), Block(3)]);
    }

    #[test]
    fn leaving_an_inner_loop_for_the_outer_header_waits_for_the_inner_loop() {
        let steps = order(&[&[1], &[2, 4], &[3], &[1, 2], &[]]);
        assert_eq!(steps, [Block(0), Block(1), Block(2), Block(3), Latch(1), Block(4)]);
    }

    #[test]
    fn a_loop_with_two_entries_stays_together_and_dead_blocks_go() {
        assert_eq!(order(&[&[1, 3], &[3], &[], &[1, 2], &[1]]), [0, 1, 3, 2].map(Block));
    }
}
