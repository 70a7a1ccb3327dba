//! A rough reading of the names in C++, which spares the compiler candidates that cannot build.

/// They start a statement that is no declaration.
const KEYWORDS: [&str; 9] = ["return", "else", "do", "case", "goto", "throw", "new", "delete", "namespace"];

fn is_name(token: &str) -> bool {
    token.starts_with(|first: char| first.is_alphabetic() || first == '_')
}

/// Words and single signs, without directives, strings and `//` comments.
pub(super) fn tokens<'t>(lines: impl Iterator<Item = &'t str>) -> Vec<&'t str> {
    let is_sign = |letter: char| !letter.is_alphanumeric() && letter != '_';
    let code = lines.filter(|line| !line.trim_start().starts_with('#')).filter_map(|line| line.split("//").next());
    let pieces = code.flat_map(|line| line.split('"').step_by(2)).flat_map(|text| text.split_inclusive(is_sign));
    let parts = pieces.flat_map(|piece| <[&str; 2]>::from(piece.split_at(piece.trim_end_matches(is_sign).len())));
    parts.filter(|token| !token.trim().is_empty()).collect()
}

/// The names that a statement plainly declares.
pub(super) fn declared<'t>(tokens: &[&'t str]) -> Vec<&'t str> {
    let name = |statement: &[&'t str]| {
        let head = statement.iter().take_while(|token| is_name(token) || ["*", "&"].contains(token)).count();
        let is_whole = statement.get(head).is_none_or(|next| ["=", "(", "[", ","].contains(next));
        let [first, .., last] = statement[..head] else { return None };
        (is_whole && is_name(first) && is_name(last) && !KEYWORDS.contains(&first)).then_some(last)
    };
    tokens.split(|token| [";", "{", "}"].contains(token)).filter_map(name).collect()
}

/// Whether the first mention of the name can only be a use of something that is declared before it.
pub(super) fn is_undeclared(name: &str, tokens: &[&str]) -> bool {
    let is_member = |at: usize| matches!(tokens[..at], [.., "."] | [.., "-", ">"] | [.., ":", ":"]);
    let Some(at) = (1..tokens.len()).find(|&at| tokens[at] == name && !is_member(at)) else { return false };
    match tokens[..at] {
        [.., "(" | ",", "&"] => true,
        [.., before] if is_name(before) => before == "return" || before == "sizeof",
        [.., before] => !["*", "&", ">", ",", "}", "."].contains(&before),
        [] => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_are_told_from_uses() {
        let code =
            tokens("#define A b\nstruct S { int *p; }; void f() { x = a * g(1); return h(\"int s;\"); }".lines());
        assert_eq!(declared(&code), ["S", "p", "f"]);
        let code = tokens("void f(int n) { take(&p, n + threadIdx.x); }".lines());
        assert_eq!(["p", "n", "x"].map(|name| is_undeclared(name, &code)), [true, false, false]);
    }
}
