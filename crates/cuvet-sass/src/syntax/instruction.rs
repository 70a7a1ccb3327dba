//! One line of disassembly, split into guard, opcode, modifiers and operands.

use smallvec::SmallVec;

use super::Operand;

/// `/*0040*/  @P0 IADD3 R0, R1, R2, RZ ;`
#[derive(Debug, Clone, Copy)]
pub(crate) struct Line<'a> {
    pub(crate) offset: u32,
    /// Without the offset and the semicolon.
    pub(crate) text: &'a str,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Instruction<'a> {
    pub(crate) guard: Option<Operand<'a>>,
    pub(crate) opcode: &'a str,
    pub(crate) modifiers: SmallVec<[&'a str; 8]>,
    pub(crate) operands: SmallVec<[Operand<'a>; 6]>,
    /// What nvdisasm adds between `(*` and `*)`, such as the targets of a jump table.
    pub(crate) note: &'a str,
}

impl Instruction<'_> {
    /// Whether it only reads a constant or a special register.
    pub(crate) fn only_fetches_operand(&self) -> bool {
        match self.opcode {
            "LDC" | "ULDC" | "LDCU" | "S2R" | "S2UR" | "CS2R" => true,
            _ if self.opcode == "MOV" || self.modifiers.contains(&"MOV") => {
                self.operands.iter().any(|operand| matches!(operand.kind, super::Kind::Constant { .. }))
            }
            _ => false,
        }
    }
}

impl<'a> Line<'a> {
    pub(super) fn split(line: &'a str) -> Option<Self> {
        let (offset, rest) = line.strip_prefix("/*")?.split_once("*/")?;
        let text = rest.split_once(';').map_or(rest, |(text, _)| text).trim();
        Some(Self { offset: u32::from_str_radix(offset, 16).ok()?, text })
    }

    /// The opcode with its modifiers.
    pub(crate) fn mnemonic(&self) -> &'a str {
        self.text.split_whitespace().find(|word| !word.starts_with('@')).unwrap_or_default()
    }

    pub(crate) fn opcode(&self) -> &'a str {
        self.mnemonic().split('.').next().unwrap_or_default()
    }

    /// Never fails: what cannot be read becomes an operand that no lowering accepts.
    pub(crate) fn parse(&self) -> Instruction<'a> {
        let (text, note) = self.text.split_once("(*").unwrap_or((self.text, ""));
        let (guard, text) = match text.strip_prefix('@').map(first_word) {
            Some((guard, rest)) => (Some(Operand::parse(guard)), rest),
            None => (None, text),
        };
        let (mnemonic, operands) = first_word(text);
        let mut parts = mnemonic.split('.');
        Instruction {
            guard,
            opcode: parts.next().unwrap_or_default(),
            modifiers: parts.collect(),
            operands: split_operands(operands).map(Operand::parse).collect(),
            note,
        }
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

/// Splits at commas and spaces outside brackets: `BRX` and `RET` have no comma between their operands.
fn split_operands(text: &str) -> impl Iterator<Item = &str> {
    let (mut depth, mut end) = (0, 0);
    text.split(move |c: char| {
        end += c.len_utf8();
        match c {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
        // A constant that may have a suffix is printed as `c[0x0] [0x10]`.
        let is_in_constant = text[..end].ends_with("] ") && text[end..].starts_with('[');
        depth == 0 && matches!(c, ',' | ' ' | '\t') && !is_in_constant
    })
    .filter(|operand| !operand.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::Kind;

    #[test]
    fn splits_guard_modifiers_operands_and_note() {
        let line = Line::split("/*01a0*/  @!P2 BRX.X R2 -0x1b0 (*\"BRANCH_TARGETS .L_x_1,.L_x_2\"*) ;").unwrap();
        let instruction = line.parse();
        assert_eq!(line.offset, 0x1a0);
        assert!(instruction.guard.unwrap().inverted);
        assert_eq!((instruction.opcode, &instruction.modifiers[..]), ("BRX", &["X"][..]));
        assert_eq!(instruction.operands.len(), 2);
        assert_eq!(instruction.operands[1].kind, Kind::Integer(-0x1b0));
        assert!(instruction.note.contains(".L_x_2"));
    }

    #[test]
    fn keeps_a_constant_with_a_space_whole() {
        let instruction = Line { offset: 0, text: "HADD2 R4, -c[0x2] [0x8].H0_H0, c[0x0] [0x180]" }.parse();
        let [_, a, b] = &instruction.operands[..] else { panic!("{instruction:?}") };
        assert!(matches!((a.kind, b.kind), (Kind::Constant { bank: 2, .. }, Kind::Constant { bank: 0, .. })));
        assert_eq!((a.negated, a.suffix), (true, "H0_H0"));
    }

    #[test]
    fn keeps_a_relocation_with_spaces_whole() {
        let instruction = Line { offset: 0, text: "MOV R20, 32@lo((k + .L_x_0@srel))" }.parse();
        assert_eq!(instruction.operands.len(), 2);
        assert_eq!(instruction.operands[1].kind, Kind::Relocated);
    }
}
