//! The few facts of C++ source that no debug information keeps, read from its tokens.
//!
//! Comments and string literals never count as code, and a keyword is never found inside a longer name. Macros are
//! not expanded, so each fact says what it makes of one.

use std::path::Path;

#[derive(Clone, Debug, PartialEq, Eq)]
struct Token {
    line: u32,
    /// A word, a string literal with its quotes, or one mark.
    text: String,
    /// It is in the condition of an `#if` or its kin.
    is_in_condition: bool,
}

impl Token {
    fn is(&self, text: &str) -> bool {
        self.text == text
    }

    fn is_word(&self) -> bool {
        self.text.starts_with(|letter: char| letter.is_alphabetic() || letter == '_')
    }

    fn is_restrict(&self) -> bool {
        self.is("__restrict__") || self.is("__restrict")
    }

    fn is_asm(&self) -> bool {
        ["asm", "__asm", "__asm__"].contains(&&*self.text)
    }

    fn is_cv(&self) -> bool {
        self.is("const") || self.is("volatile")
    }
}

#[derive(Debug)]
pub struct SourceFile(Vec<Token>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    pub name: Option<String>,
    /// `None` if a macro or a type's name may hide the qualifier.
    pub is_restrict: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AsmStatement {
    pub is_volatile: bool,
    /// It has a `"memory"` clobber or an operand in memory.
    pub declares_memory: bool,
}

/// The length of the comment, literal, word or mark that starts `text`.
fn token_length(text: &str, first: char) -> usize {
    let through = |end: &str, from: usize| text[from..].find(end).map_or(text.len(), |at| from + at + end.len());
    let is_in_word = |letter: char| letter.is_alphanumeric() || letter == '_';
    match first {
        '/' if text.starts_with("//") => text.find('\n').unwrap_or(text.len()),
        '/' if text.starts_with("/*") => through("*/", 2),
        '\\' if text[1..].starts_with(['\r', '\n']) => through("\n", 1),
        '"' | '\'' => {
            let mut is_escaped = false;
            let is_end = |letter: char| {
                let was_escaped = is_escaped;
                is_escaped = letter == '\\' && !was_escaped;
                !was_escaped && (letter == first || letter == '\n')
            };
            text[1..].find(is_end).map_or(text.len(), |at| at + 2)
        }
        // A number may have apostrophes between its digits.
        '0'..='9' => text.find(|letter| !is_in_word(letter) && letter != '\'').unwrap_or(text.len()),
        _ if is_in_word(first) => text.find(|letter| !is_in_word(letter)).unwrap_or(text.len()),
        _ => first.len_utf8(),
    }
}

impl SourceFile {
    pub fn read(path: &Path) -> Option<Self> {
        Some(Self::parse(&String::from_utf8_lossy(&std::fs::read(path).ok()?)))
    }

    fn parse(mut rest: &str) -> Self {
        let (mut tokens, mut line, mut is_in_condition) = (Vec::<Token>::new(), 1, false);
        while let Some(first) = rest.chars().next() {
            let (text, after) = rest.split_at(token_length(rest, first));
            if first == '\n' {
                is_in_condition = false;
            } else if !first.is_whitespace() && first != '\\' && !text.starts_with("//") && !text.starts_with("/*") {
                let is_directive = tokens.last().is_some_and(|last| last.is("#"));
                is_in_condition |= is_directive && ["if", "ifdef", "ifndef", "elif", "elifdef"].contains(&text);
                tokens.push(Token { line, text: text.into(), is_in_condition });
            }
            line += text.matches('\n').count() as u32;
            rest = after;
        }
        Self(tokens)
    }

    /// Whether what is compiled may depend on the compiler or its version.
    pub fn tests_for_compiler(&self) -> bool {
        const MACROS: [&str; 6] = ["__clang", "__NVCC__", "__CUDACC_VER", "CUDART_VERSION", "CUDA_VERSION", "__GNUC"];
        // A version is a number, which ordinary code can test too.
        let is_test = |token: &Token| token.is_in_condition || !token.is("__NVCC__") && !token.is("__clang__");
        self.0.iter().any(|token| MACROS.iter().any(|name| token.text.starts_with(name)) && is_test(token))
    }

    /// Whether `__restrict__`, or a macro in its place, may stand anywhere but among a kernel's parameters.
    pub fn may_restrict_outside_kernels(&self) -> bool {
        let is_qualifier = |three: &[Token]| {
            three[1].is_restrict() || three[0].is("*") && three[1..].iter().all(|word| word.is_word() && !word.is_cv())
        };
        let mut statements = self.0.split(|token| token.is(";") || token.is("{") || token.is("}"));
        statements.any(|tokens| tokens.windows(3).any(is_qualifier) && !tokens.iter().any(|one| one.is("__global__")))
    }

    /// Whether a name on `line` is that of a `__restrict__` parameter or variable which is in scope there.
    pub fn uses_restrict_pointer(&self, line: u32) -> bool {
        // Each with the depth of braces that it lives in.
        let (mut names, mut braces, mut parentheses) = (Vec::<(&str, i32)>::new(), 0, 0);
        for two in self.0.windows(2).take_while(|two| two[1].line <= line) {
            match &*two[1].text {
                "{" => braces += 1,
                "}" => braces -= 1,
                "(" => parentheses += 1,
                ")" => parentheses -= 1,
                name if two[0].is_restrict() => names.push((name, braces + i32::from(parentheses > 0))),
                name if two[1].line == line && names.iter().any(|known| known.0 == name) => return true,
                _ => {}
            }
            if two[1].is("}") || two[1].is(";") && parentheses == 0 {
                names.retain(|name| name.1 <= braces);
            }
        }
        false
    }

    /// Those of the last `name(` that starts no later than the line after `line`.
    pub fn parameters(&self, name: &str, line: u32) -> Option<Vec<Parameter>> {
        let start = self.0.windows(2).rposition(|two| two[0].line <= line + 1 && two[0].is(name) && two[1].is("("))?;
        let (mut list, mut depth) = (vec![Vec::new()], 0);
        for token in &self.0[start + 2..] {
            depth += i32::from(["(", "<", "[", "{"].contains(&&*token.text));
            depth -= i32::from([")", ">", "]", "}"].contains(&&*token.text));
            match depth {
                ..0 => return Some(list.iter().map(|tokens| parameter(tokens)).collect()),
                0 if token.is(",") => list.push(Vec::new()),
                _ => list.last_mut()?.push(token),
            }
        }
        None
    }

    /// `None` if no `asm` statement is spelled out at `line`, as when a macro makes it.
    pub fn has_asm(&self) -> bool {
        self.0.iter().any(Token::is_asm)
    }

    pub fn asm_statement(&self, line: u32) -> Option<AsmStatement> {
        let is_keyword = |token: &Token| token.line == line && token.is_asm();
        let tokens = self.0.iter().skip_while(|token| !is_keyword(token)).take_while(|token| !token.is(";"));
        let tokens: Vec<&Token> = tokens.collect();
        let operands = tokens.iter().skip_while(|token| !token.is(":"));
        let mut constraints = operands.filter_map(|token| token.text.strip_prefix('"')?.strip_suffix('"'));
        Some(AsmStatement {
            is_volatile: ["volatile", "__volatile", "__volatile__"].contains(&&*tokens.get(1)?.text),
            declares_memory: constraints.any(|text| ["memory", "m"].contains(&text.trim_start_matches(['=', '+']))),
        })
    }
}

fn parameter(tokens: &[&Token]) -> Parameter {
    let declarator = tokens.split(|token| token.is("=")).next().unwrap_or_default();
    let named = declarator.split(|token| token.is("[")).next().unwrap_or_default();
    let name = named.last().filter(|token| token.is_word() && !token.is_restrict() && named.len() > 1);
    // Only the last `*` is the parameter's own.
    let star = declarator.iter().rposition(|token| token.is("*") || token.is("["));
    let qualifiers = star.map(|star| &declarator[star + 1..]);
    let is_restrict = match qualifiers {
        _ if qualifiers.unwrap_or(declarator).iter().any(|token| token.is_restrict()) => Some(true),
        Some(words) if words.iter().filter(|word| word.is_word() && !word.is_cv()).count() <= 1 => Some(false),
        _ => None,
    };
    Parameter { name: name.map(|token| token.text.clone()), is_restrict }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parameters(list: &str) -> Vec<Parameter> {
        SourceFile::parse(&format!("__global__ void k ({list}) {{ }}")).parameters("k", 1).unwrap()
    }

    #[test]
    fn commas_in_types_and_comments_do_not_split_parameters() {
        let found = parameters("Pair<int, float> p, // a, b\n int *out /* ) */, float row[4], int n = 3");
        assert_eq!(found.iter().map(|one| one.name.as_deref().unwrap()).collect::<Vec<_>>(), ["p", "out", "row", "n"]);
    }

    #[test]
    fn a_restrict_pointer_is_known_in_its_own_function() {
        let text = "void f(int *__restrict__ a, int *b) {\n a[0] = 1;\n b[0] = 1;\n}\nvoid g(int *a) {\n a[0] = 1;\n}";
        let file = SourceFile::parse(text);
        assert_eq!(Vec::from_iter((1..8).filter(|&line| file.uses_restrict_pointer(line))), [2]);
    }

    #[test]
    fn restrict_is_a_keyword_in_its_place() {
        for (declaration, is_restrict) in [
            ("int *__restrict__ out", Some(true)),
            ("const T *const __restrict in", Some(true)),
            ("Pointer __restrict__ in", Some(true)),
            ("int *restricted", Some(false)),
            ("Unrestricted *const p /* __restrict__ */", Some(false)),
            ("int *__restrict__ *rows", Some(false)),
            ("int *NO_ALIAS out", None),
            ("Pointer out", None),
        ] {
            assert_eq!(parameters(declaration)[0].is_restrict, is_restrict, "{declaration}");
        }
    }

    #[test]
    fn restrict_outside_kernels_is_told_from_a_kernels_own() {
        let outside = |text| SourceFile::parse(text).may_restrict_outside_kernels();
        assert!(outside("__device__ void f(int *__restrict__ a) {}") && outside("void f(int *NO_ALIAS a) {}"));
        assert!(!outside("__global__ void k(int *__restrict__ a) { int *const p = a, restricted = *a * n; }"));
    }

    #[test]
    fn only_code_tests_for_a_compiler() {
        let tests = |text| SourceFile::parse(text).tests_for_compiler();
        assert!(tests("#if defined(A) && \\\n defined(__clang__)\n#endif") && tests("int v = CUDART_VERSION;"));
        assert!(!tests("// built with __NVCC__\nputs(\"__clang__ \\\" CUDA_VERSION\"); int MY_CUDA_VERSION = 1'000;"));
    }

    #[test]
    fn an_asm_statement_declares_memory_only_in_its_constraints() {
        let at = |text| SourceFile::parse(text).asm_statement(1).map(|one| (one.is_volatile, one.declares_memory));
        assert_eq!(at(r#"asm volatile("st.u32 [%0], 1;" :: "l"(p) : "memory");"#), Some((true, true)));
        assert_eq!(
            at(r#"asm("ld.volatile.u32 %0, [%1]; // item" : "=r"(v) : "l"(p)); // "memory""#),
            Some((false, false))
        );
        assert_eq!(at("plasma(p);"), None);
    }
}
