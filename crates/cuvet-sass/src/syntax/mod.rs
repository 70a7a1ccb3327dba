//! The text that `nvdisasm -c` prints.

mod instruction;
mod operand;

use std::ops::Range;

use rustc_hash::FxHashMap;

pub(crate) use self::instruction::{Instruction, Line};
pub(crate) use self::operand::{Address, File, Kind, Operand, Register};

pub(crate) const INSTRUCTION_SIZE: u32 = 16;
pub(crate) const UNREADABLE: &str = "?";

/// A cubin's disassembly, indexed by section. Only the sections that a launch reaches are ever parsed.
#[derive(Debug, Clone)]
pub struct Disassembly {
    text: String,
    sections: FxHashMap<String, Range<usize>>,
}

/// The instructions of one section, still as text.
pub(crate) struct Listing<'a> {
    pub(crate) lines: Vec<Line<'a>>,
    /// Each label's offset in the section.
    pub(crate) labels: FxHashMap<&'a str, u32>,
}

impl Listing<'_> {
    /// The offsets whose labels an instruction names. nvdisasm also labels places that only attributes refer to.
    pub(crate) fn named_offsets(&self) -> impl Iterator<Item = u32> {
        let words = self.lines.iter().flat_map(|line| line.text.split([' ', ',', '(', ')', '"', '@']));
        words.filter(|word| word.starts_with(['.', '$'])).filter_map(|word| self.labels.get(word).copied())
    }
}

impl Disassembly {
    /// Takes the output of `nvdisasm -c`, for a whole cubin or for some of its functions.
    pub fn new(text: String) -> Self {
        let mut sections = FxHashMap::default();
        let mut starts = text.match_indices("\t.section\t").map(|(at, directive)| at + directive.len()).peekable();
        while let Some(start) = starts.next() {
            let end = starts.peek().copied().unwrap_or(text.len());
            let name = text[start..end].split([',', '\n']).next().and_then(|name| name.strip_prefix(".text."));
            sections.extend(name.map(|name| (name.to_owned(), start..end)));
        }
        Self { text, sections }
    }

    /// `None` if the section is missing, or goes past its `size`.
    pub(crate) fn listing(&self, section: &str, size: usize) -> Option<Listing<'_>> {
        let mut listing = Listing { lines: Vec::new(), labels: FxHashMap::default() };
        for line in self.text[self.sections.get(section)?.clone()].lines().map(str::trim) {
            if let Some(line) = Line::split(line) {
                if line.offset as usize >= size {
                    return None;
                }
                // nvdisasm silently leaves out an instruction that it cannot read.
                let skipped =
                    (listing.lines.len() as u32 * INSTRUCTION_SIZE..line.offset).step_by(INSTRUCTION_SIZE as usize);
                listing.lines.extend(skipped.map(|offset| Line { offset, text: UNREADABLE }));
                listing.lines.push(line);
            } else if let Some(label) = line.strip_suffix(':') {
                listing.labels.insert(label, listing.lines.len() as u32 * INSTRUCTION_SIZE);
            }
        }
        Some(listing)
    }
}
