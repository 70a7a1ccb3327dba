//! The instructions in the template of an assembly statement, as far as its operands go.

/// Instructions whose first operand is no destination.
const NO_RESULT: &[&str] = &[
    "st",
    "red",
    "bar",
    "barrier",
    "bra",
    "brx",
    "call",
    "cp",
    "prefetch",
    "prefetchu",
    "nanosleep",
    "stmatrix",
    "sust",
    "sured",
    "setmaxnreg",
    "pmevent",
    "stackrestore",
    "tcgen05",
    "wgmma",
    "wmma",
    "fence",
    "discard",
    "applypriority",
    "tensormap",
    "multimem",
];

pub(crate) struct Instruction<'a> {
    /// Such as `p` or `!p`.
    pub(crate) predicate: Option<&'a str>,
    pub(crate) opcode: &'a str,
    /// Numbers of the statement's operands.
    pub(crate) reads: Vec<usize>,
    pub(crate) writes: Vec<usize>,
}

impl Instruction<'_> {
    fn family(&self) -> &str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    pub(crate) fn takes_carry(&self) -> bool {
        matches!(self.family(), "addc" | "subc" | "madc")
    }

    pub(crate) fn stores(&self) -> bool {
        matches!(self.family(), "st" | "red" | "atom") && !self.opcode.contains(".param")
    }

    pub(crate) fn loads(&self) -> bool {
        self.family() == "ld" && !self.opcode.contains(".param") && !self.opcode.contains(".const")
    }

    /// Whether it is one of the families whose first operand may or may not be read.
    pub(crate) fn has_optional_accumulator(&self) -> bool {
        matches!(self.family(), "tcgen05" | "wgmma" | "wmma" | "multimem" | "call" | "bar" | "barrier")
    }
}

pub(crate) fn instructions(template: &str) -> Vec<Instruction<'_>> {
    let mut found = Vec::new();
    let mut rest = template;
    while !rest.is_empty() {
        rest = rest
            .trim_start_matches(|letter: char| letter.is_whitespace() || matches!(letter, '{' | '}' | '$' | '(' | ')'));
        let first = rest.split_whitespace().next().unwrap_or_default();
        let end = match () {
            () if rest.starts_with("//") => "\n",
            () if rest.starts_with("/*") => "*/",
            () if first.ends_with(':') => ":",
            () => ";",
        };
        let (text, after) = rest.split_once(end).unwrap_or((rest, ""));
        found.extend(Some(text).filter(|_| end == ";").and_then(instruction));
        rest = after;
    }
    found
}

fn instruction(text: &str) -> Option<Instruction<'_>> {
    let (predicate, text) = match text.strip_prefix('@') {
        Some(guarded) => guarded.split_once(char::is_whitespace).map(|(name, rest)| (Some(name), rest.trim_start()))?,
        None => (None, text),
    };
    let (opcode, operands) = text
        .split_at(text.find(|letter: char| letter.is_whitespace() || "{[%$".contains(letter)).unwrap_or(text.len()));
    let mut instruction = Instruction { predicate, opcode, reads: Vec::new(), writes: Vec::new() };
    let operands = operands.trim_start();
    let has_result = !operands.starts_with('[') && !NO_RESULT.contains(&instruction.family());
    let end = operands.find(if operands.starts_with(['{', '(']) || operands.starts_with("$(") {
        ['}', ')']
    } else {
        [',', ',']
    });
    let (result, sources) = operands.split_at(if has_result { end.unwrap_or(operands.len()) } else { 0 });
    (instruction.writes, instruction.reads) = (numbers(result), numbers(sources));
    (!opcode.is_empty() && !opcode.starts_with('.')).then_some(instruction)
}

fn numbers(text: &str) -> Vec<usize> {
    let digits =
        |after: &str| after[..after.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(after.len())].parse().ok();
    text.split('$').skip(1).map(|after| after.trim_start_matches('{')).filter_map(digits).collect()
}
