//! Picks the terms that a question spells out. The others become unknowns, which can only make more things possible.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use crate::terms::{Node, Term, Terms};

/// How much of a question is spelt out.
#[derive(Clone, Copy)]
pub(crate) struct Reach {
    /// How many levels of what two roots have in common.
    pub(crate) depth: u32,
    /// How many terms that belong to one root alone.
    pub(crate) own_terms: usize,
}

impl Reach {
    pub(crate) const WHOLE: Reach = Reach { depth: u32::MAX, own_terms: usize::MAX };
}

pub(crate) struct Cone {
    /// The terms whose nodes are spelt out.
    pub(crate) inner: FxHashSet<Term>,
    /// The terms that stand as unknowns though they are none.
    pub(crate) border: Vec<Term>,
}

impl Cone {
    /// What the `compared` terms have in common is least likely to matter, and so is what only the `context` uses.
    pub(crate) fn of(terms: &Terms, compared: &[Term], context: &[Term], reach: Reach) -> Self {
        // For each term that is still to be seen: a bit for each root that uses it, and the levels that are left.
        let mut open: BTreeMap<Term, (u64, u32)> = context.iter().map(|&term| (term, (0, reach.depth))).collect();
        for (index, &term) in compared.iter().enumerate() {
            open.entry(term).or_insert((0, reach.depth)).0 |= 1 << (index % 64);
        }
        let (mut cone, mut own_terms) = (Cone { inner: FxHashSet::default(), border: Vec::new() }, 0);
        while let Some((term, (roots, levels))) = open.pop_last() {
            let node = terms.node(term);
            let operands = terms.operands(node);
            let is_own = roots.count_ones() == 1 && own_terms < reach.own_terms;
            if !is_own && levels == 0 && !operands.is_empty() {
                cone.border.push(term);
                continue;
            }
            cone.inner.insert(term);
            own_terms += usize::from(is_own && !operands.is_empty());
            // A change of width is no step of a computation.
            let is_free = matches!(node, Node::Slice(..) | Node::Extend { .. } | Node::Join(..));
            let left = if is_own { reach.depth } else { levels.saturating_sub(u32::from(!is_free)) };
            for operand in operands {
                let entry = open.entry(operand).or_default();
                *entry = (entry.0 | roots, entry.1.max(left));
            }
        }
        cone
    }
}
