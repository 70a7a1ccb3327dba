//! Tells PTX that the source spelled out from PTX that the front end wrote.

/// Whether an error at `line` of `ptx` comes from inline assembly, which both compilers put between comments.
pub(super) fn explains(ptx: &str, line: u32) -> bool {
    let is_code = |text: &&str| !text.is_empty() && !text.starts_with(".loc");
    let mut before: Vec<&str> =
        ptx.lines().take(line.saturating_sub(1) as usize).map(str::trim).filter(is_code).collect();
    if before.iter().rfind(|text| is_opening(text) || is_closing(text)).is_some_and(|text| is_opening(text)) {
        return true;
    }
    // Assembly whose last statement is cut short is noticed at the statement after it.
    before.pop().is_some_and(is_closing)
        && before.pop().is_some_and(|last| !is_opening(last) && !last.ends_with([';', '}', ':']))
}

fn is_opening(text: &str) -> bool {
    text == "// begin inline asm"
}

fn is_closing(text: &str) -> bool {
    text == "// end inline asm"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_in_or_cut_short_by_assembly_are_explained() {
        let ptx =
            "a;\n// begin inline asm\nb;\n// end inline asm\nc;\n// begin inline asm\nd\n// end inline asm\ne;\nf;";
        assert_eq!([1, 3, 5, 7, 9, 10].map(|line| explains(ptx, line)), [false, true, false, true, true, false]);
    }
}
