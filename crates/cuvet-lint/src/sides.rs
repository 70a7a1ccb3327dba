//! Whether a file has host code that its device side does not show. Parsing the host side too doubles the time.

/// Whether a launch or a call of the runtime stands under a test of `__CUDA_ARCH__`.
pub(crate) fn hides_runtime_call(text: &str) -> bool {
    let mut open: Vec<bool> = Vec::new();
    text.lines().any(|line| {
        let directive = directive(line);
        if directive.starts_with("if") {
            open.push(directive.contains("__CUDA_ARCH__"));
        } else if directive.starts_with("endif") {
            open.pop();
        }
        let calls_runtime = || {
            line.split("cuda").skip(1).any(|after| {
                after.starts_with(char::is_uppercase)
                    && after.trim_start_matches(char::is_alphanumeric).starts_with('(')
                    && !after.starts_with("Grid")
                    && !after.starts_with("Trigger")
            })
        };
        open.contains(&true) && (line.contains("<<<") || calls_runtime())
    })
}

/// Whether any call, which may be a macro's or a helper's, stands in a branch that is for the host alone.
pub(crate) fn hides_any_call(text: &str) -> bool {
    // Whether each open branch is the host's, if its test is of the side alone.
    let mut open: Vec<Option<bool>> = Vec::new();
    text.lines().any(|line| {
        let test = directive(line).split('/').next().unwrap_or_default().replace([' ', '\t', '(', ')'], "");
        match test.as_str() {
            "ifndef__CUDA_ARCH__" | "if!defined__CUDA_ARCH__" => open.push(Some(true)),
            "ifdef__CUDA_ARCH__" | "ifdefined__CUDA_ARCH__" => open.push(Some(false)),
            "else" => open.last_mut().into_iter().flatten().for_each(|is_hosts| *is_hosts = !*is_hosts),
            "endif" => drop(open.pop()),
            _ if test.starts_with("if") => open.push(None),
            _ => return line.contains('(') && open.contains(&Some(true)),
        }
        false
    })
}

fn directive(line: &str) -> &str {
    line.trim_start().strip_prefix('#').map(str::trim_start).unwrap_or_default()
}
