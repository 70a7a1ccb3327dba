//! Opaque barriers. A value is xored with a zero from constant memory, which the host could change, so ptxas cannot
//! fold across it.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde::{Deserialize, Serialize};

use crate::ptx::{Line, Listing};

/// Weak, so that two repaired modules can be linked.
const ZERO: &str = ".weak .const .align 8 .b64 __cuvet_zero = 0;";

/// An instruction, by its index in the listing, and what is hidden there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Site {
    pub(super) line: usize,
    /// Otherwise its results.
    hides_guard: bool,
}

pub(super) fn sites(lines: &[Line], is_wanted: impl Fn(&Line) -> bool) -> Vec<Site> {
    let wanted = lines.iter().enumerate().filter(|(_, line)| is_wanted(line));
    let both = wanted.flat_map(|(index, line)| {
        let has_result = line.results.iter().any(|result| Line::suffix(result.1).is_some());
        [(true, line.instruction.guard.is_some()), (false, has_result)]
            .into_iter()
            .filter_map(move |(hides_guard, applies)| applies.then_some(Site { line: index, hides_guard }))
    });
    both.collect()
}

pub(super) fn insert(listing: &Listing, lines: &[Line], sites: &[Site]) -> String {
    let mut edits = BTreeMap::new();
    for site in sites {
        let line = &lines[site.line];
        let has = |hides_guard| sites.contains(&Site { line: site.line, hides_guard });
        let mut text = match line.instruction.guard.filter(|_| has(true)) {
            None => format!("\t{}", line.instruction),
            Some((guard, is_negated)) => {
                let mut guarded = line.instruction.clone();
                guarded.guard = Some(("%cuvet_p", false));
                let flag = predicate(if is_negated { "eq" } else { "ne" });
                format!("\t{{ {flag} xor.pred %cuvet_p, %cuvet_p, {guard}; {guarded} }}")
            }
        };
        for &(name, ty) in line.results.iter().filter(|_| has(false)) {
            _ = match Line::suffix(ty) {
                Some("pred") => write!(text, "\n\t{{ {} xor.pred {name}, {name}, %cuvet_p; }}", predicate("ne")),
                Some(bits) => write!(text, "\n\t{{ {} xor.{bits} {name}, {name}, %cuvet_z; }}", zero(bits)),
                None => Ok(()),
            };
        }
        edits.insert(line.number, text);
    }
    let is_header = |line: &str| [".version", ".target", ".address_size"].iter().any(|word| line.starts_with(word));
    let header = listing.module().text().lines().zip(1..).take_while(|(line, _)| is_header(line)).last();
    // The user's own PTX may come from an earlier repair.
    let lacks_zero = !sites.is_empty() && !listing.module().text().contains("__cuvet_zero");
    edits.extend(header.filter(|_| lacks_zero).map(|(line, number)| (number, format!("{line}\n{ZERO}"))));
    listing.edited(&edits)
}

fn zero(bits: &str) -> String {
    format!(".reg .{bits} %cuvet_z; ld.const.{bits} %cuvet_z, [__cuvet_zero];")
}

fn predicate(comparison: &str) -> String {
    format!("{} .reg .pred %cuvet_p; setp.{comparison}.b32 %cuvet_p, %cuvet_z, 0;", zero("b32"))
}

/// Few of `sites` that together still work. All of them are known to.
pub(super) fn fewest(sites: &[Site], works: &mut impl FnMut(&[Site]) -> bool) -> Vec<Site> {
    let (mut needed, mut open) = (Vec::new(), sites);
    while !open.is_empty() {
        // The shortest start of the list that works ends in a site that is needed.
        let (mut fails, mut suffices) = (0, open.len());
        while suffices - fails > 1 {
            let middle = fails.midpoint(suffices);
            *(if works(&[&needed, &open[..middle]].concat()) { &mut suffices } else { &mut fails }) = middle;
        }
        needed.push(open[suffices - 1]);
        open = &open[..suffices - 1];
        if works(&needed) {
            break;
        }
    }
    needed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_sites_that_matter_remain() {
        let sites: Vec<Site> = (0..50).map(|line| Site { line, hides_guard: false }).collect();
        let found = fewest(&sites, &mut |some| some.contains(&sites[7]) && some.contains(&sites[31]));
        assert_eq!(found, [sites[31], sites[7]]);
    }
}
