//! The edit for each of clang's errors. None moves a token to another line.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Complaint;
use super::tokens::{Part, Tokens};

/// Both are declared in the prelude. The value converts to any type.
const REFUSED_VALUE: &str = "::__cuvet::refused()";
const REFUSED_STATEMENT: &str = "(void)::__statement_that_clang_refuses()";

/// In the error for two declarations of one function that name different sides.
pub(super) const SIDES_CONFLICT: &str = "' cannot overload __";

/// The new text of tokens, by index.
type Edit = Vec<(usize, String)>;

/// `None` if nothing can be changed.
pub(super) fn apply(text: &[u8], complaints: &[Complaint]) -> Option<Vec<u8>> {
    let tokens = Tokens::new(text);
    let (mut respellings, mut refusals, mut pragmas) = (Vec::new(), Vec::new(), Vec::new());
    for &Complaint { offset, message } in complaints {
        let index = tokens.at(offset);
        if message.contains("'#pragma unroll'") || message.contains("'#pragma nounroll'") {
            pragmas.extend(text[..offset.min(text.len())].windows(8).rposition(|window| window == b"#pragma "));
        } else if let Some(edit) = respell(&tokens, index, message) {
            respellings.push(edit);
        } else {
            refusals.extend(refuse(&tokens, index));
        }
    }
    // The other errors may just follow from those that can be mended.
    let edits = if respellings.is_empty() && pragmas.is_empty() { refusals } else { respellings };
    let mut changes = BTreeMap::new();
    for edit in edits {
        if edit.iter().all(|(index, _)| !changes.contains_key(index)) {
            changes.extend(edit);
        }
    }
    let mut original = text.to_vec();
    pragmas.into_iter().for_each(|at| original[at..at + 8].copy_from_slice(b"//      "));
    let (mut edited, mut done) = (Vec::new(), 0);
    for (index, new) in changes {
        let span = tokens.spans.get(index)?;
        edited.extend(original[done..span.start].iter().chain(new.as_bytes()));
        edited.extend(original[span.clone()].iter().filter(|&&byte| byte == b'\n'));
        done = span.end;
    }
    edited.extend(&original[done..]);
    (edited != text).then_some(edited)
}

/// What nvcc takes the code to mean, in a spelling that clang accepts.
fn respell(tokens: &Tokens, index: usize, message: &str) -> Option<Edit> {
    let word = tokens.word(index);
    let around = || tokens.part_around(index).map(|(Part::Statement(range) | Part::Header(range))| range);
    let edit = if message.starts_with("initialization is not supported for __shared__") {
        leave_unconstructed(tokens, index)?
    } else if message.contains(SIDES_CONFLICT) {
        add_side(tokens, index, &["host, device"])?
    } else if message.starts_with("out-of-line definition of") || message.starts_with("no function template matches") {
        add_side(tokens, index, &["device", "host"])?
    } else if let Some(edit) = around().and_then(|statement| join_chevrons(tokens, statement)) {
        edit
    } else if message.starts_with("missing 'typename'") {
        vec![(index, format!("typename {word}"))]
    } else if message.contains("'template' keyword") && (message.starts_with("missing") || message.starts_with("use")) {
        vec![(index, format!("template {word}"))]
    } else if message.starts_with("invalid % escape") {
        let strings = around()?.filter(|&at| tokens.word(at).starts_with('"'));
        strings.map(|at| (at, escape_registers(tokens.word(at)))).collect()
    } else if message.contains("deleted") && message.contains("'__cuda_builtin_") {
        let copy = |at: usize| match tokens.word(at) {
            _ if tokens.word(at + 1) == "." || tokens.word(at.wrapping_sub(1)) == "." => None,
            name @ ("threadIdx" | "blockIdx") => Some((at, format!("{name}.operator uint3()"))),
            name @ ("blockDim" | "gridDim") => Some((at, format!("{name}.operator dim3()"))),
            _ => None,
        };
        around()?.filter_map(copy).collect()
    } else {
        return None;
    };
    Some(edit).filter(|edit: &Edit| edit.iter().any(|(at, new)| tokens.word(*at) != new))
}

/// For nvcc a function has every side that one of its declarations names. Each call adds the next of `sides`.
fn add_side(tokens: &Tokens, name: usize, sides: &[&str]) -> Option<Edit> {
    let start = tokens.start_of_qualified_name(name);
    let before: String = (start.saturating_sub(16)..start).map(|at| tokens.word(at)).collect();
    let marked = |side: &str| format!("__attribute__(({side},))");
    let next =
        sides.iter().rposition(|side| before.ends_with(&marked(side).replace(' ', ""))).map_or(0, |last| last + 1);
    Some(vec![(start, format!("{} {}", marked(sides.get(next)?), tokens.word(start)))])
}

/// nvcc takes `k << <1, 1 >> >()` for a launch.
fn join_chevrons(tokens: &Tokens, statement: Range<usize>) -> Option<Edit> {
    let spells = |at: usize, words: &[&str]| words.iter().zip(at..).all(|(word, at)| tokens.word(at) == *word);
    let open = statement.clone().find(|&at| spells(at, &["<"; 3]) && tokens.word(at - 1) != "operator")?;
    let close =
        tokens.level(open).take_while(|at| statement.contains(at)).find(|&at| spells(at, &[">", ">", ">", "("]))?;
    let join = |at: usize| [(at, tokens.word(at).repeat(3)), (at + 1, String::new()), (at + 2, String::new())];
    let spaced = [open, close].into_iter().filter(|&at| tokens.spans[at + 2].end - tokens.spans[at].start > 3);
    Some(spaced.flat_map(join).collect()).filter(|edit: &Edit| !edit.is_empty())
}

/// `T name[4];` becomes a pointer that only gives the type, and `name` a reference to room for that.
fn leave_unconstructed(tokens: &Tokens, index: usize) -> Option<Edit> {
    let (name, end) = (tokens.word(index), tokens.level(index).find(|&at| tokens.word(at) == ";")?);
    let room = format!(
        "; __attribute__((shared, aligned(__alignof__(__type_{name})))) \
         ::__cuvet::unconstructed<__remove_pointer(decltype(__type_{name}))> __room_{name}; \
         constexpr auto &{name} = __room_{name}.value;"
    );
    (!name.starts_with("__type_") && !name.starts_with("__room_"))
        .then(|| vec![(index, format!("(*__type_{name})")), (end, room)])
}

/// nvcc lets a register's name follow a single `%`. In `%n0` the letter modifies an operand.
fn escape_registers(literal: &str) -> String {
    let escape = |piece: &str| {
        let mut parts = piece.split('%');
        let first = parts.next().unwrap_or_default().to_owned();
        parts.fold(first, |text, part| match part.as_bytes() {
            [b'0'..=b'9' | b'[', ..] | [b'n', b'0'..=b'9', ..] => text + "%" + part,
            _ => text + "%%" + part,
        })
    };
    literal.split("%%").map(escape).collect::<Vec<_>>().join("%%")
}

/// A variable keeps its declaration if it can, since a kernel's launch may need it to be instantiated.
fn refuse(tokens: &Tokens, index: usize) -> Option<Edit> {
    let replace = |range: Range<usize>, new: &str| {
        let is_done = range.clone().map(|at| tokens.word(at)).collect::<String>() == new;
        let new = |at: usize| if at == range.start { new.to_owned() } else { String::new() };
        (!is_done && !range.is_empty()).then(|| range.clone().map(|at| (at, new(at))).collect())
    };
    match tokens.part_around(index)? {
        Part::Header(range) if tokens.word(range.start.wrapping_sub(2)) == "for" => {
            replace(range, &format!("{REFUSED_STATEMENT};;"))
        }
        Part::Header(range) => replace(range, &format!("(int){REFUSED_VALUE}")),
        Part::Statement(range) => {
            let is_assignment = |&at: &usize| tokens.word(at) == "=" && tokens.word(at + 1) != "=";
            let sign = tokens.level(range.start).take_while(|&at| at < index).find(is_assignment);
            sign.and_then(|sign| replace(sign + 1..range.end, REFUSED_VALUE))
                .or_else(|| replace(range, REFUSED_STATEMENT))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With an error at the word `bad`, and without spaces.
    fn edited(text: &str) -> Option<String> {
        let complaint = Complaint { offset: text.find("bad").unwrap(), message: "" };
        let text = String::from_utf8(apply(text.as_bytes(), &[complaint])?).unwrap();
        Some(text.replace(REFUSED_VALUE, "V").replace(REFUSED_STATEMENT, "S").replace(' ', ""))
    }

    #[test]
    fn only_the_statement_with_the_error_goes_and_every_path_to_it_meets_the_call() {
        for (text, expected) in [
            ("{ a; int n = f({bad}, ';'); b; }", "{a;intn=V;b;}"),
            ("{ if (a) { b; } else bad(R\"x(;)\")x\"); c; }", "{if(a){b;}elseS;c;}"),
            ("{ case n::k: again: bad(\n# 3 \"a;\"\n1'0); }", "{casen::k:again:S\n#3\"a;\"\n;}"),
            ("{ { a; } for (i : bad) b; }", "{{a;}for(S;;)b;}"),
            ("{ run([] { a; bad; }); }", "{run([]{a;S;});}"),
            ("{ while (bad) { a; } }", "{while((int)V){a;}}"),
        ] {
            assert_eq!(edited(text).as_deref(), Some(expected));
        }
        for outside in ["int bad;", "void f(bad) { a; }", ") } bad {"] {
            assert_eq!(edited(outside), None);
        }
    }

    #[test]
    fn registers_are_escaped_and_operands_are_not() {
        assert_eq!(escape_registers("mov %0, %laneid, %%smid, %n1, %p1"), "mov %0, %%laneid, %%smid, %n1, %%p1");
    }
}
