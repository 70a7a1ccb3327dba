//! A kernel's parameters as its source declares them. PTX keeps neither their names nor their qualifiers.

use cuvet_debuginfo::short_name;
use cuvet_engine::CodePoint;
use cuvet_ir::FunctionId;

use super::{LoweredKernel, ModuleVariants, Variant};

impl ModuleVariants {
    /// The text of each; none unless the declaration is a plain one.
    pub(crate) fn parameters<'a>(&self, code: &'a LoweredKernel) -> &'a [String] {
        code.parameters.get_or_init(|| self.read_parameters(code).unwrap_or_default())
    }

    fn read_parameters(&self, code: &LoweredKernel) -> Option<Vec<String>> {
        let source = self.kernel(&code.name, Variant::SOURCE).ok();
        let code = source.as_deref().unwrap_or(code);
        let points = (0..code.kernel.program().functions[0].code.len() as u32)
            .map(|index| CodePoint { function: FunctionId::KERNEL, index });
        let first = points
            .filter_map(|point| self.source_line(code, point))
            .find(|line| line.inlined_at.is_none() && line.line > 0)?;
        let text = String::from_utf8_lossy(&std::fs::read(&*first.file).ok()?).into_owned();
        let name = short_name(&code.name);
        let end = text.split_inclusive('\n').take(first.line as usize + 1).map(str::len).sum();
        let list = parameter_list(&text, end, name.split('<').next()?.rsplit("::").next()?)?;
        (list.len() == self.module.cubin().kernel(&code.name)?.parameters.len()).then_some(list)
    }
}

/// That of the last `name(` before `end`.
fn parameter_list(text: &str, end: usize, name: &str) -> Option<Vec<String>> {
    let after_name = |(at, _): (usize, &str)| text[at + name.len()..].trim_start().strip_prefix('(');
    let mut rest = text[..end].rmatch_indices(name).find_map(after_name)?;
    let (mut list, mut depth) = (vec![String::new()], 0);
    loop {
        for (start, finish) in [("//", "\n"), ("/*", "*/")] {
            rest = rest.strip_prefix(start).map_or(Some(rest), |comment| Some(comment.split_once(finish)?.1))?;
        }
        let letter = rest.chars().next()?;
        rest = &rest[letter.len_utf8()..];
        depth += i32::from("(<[".contains(letter)) - i32::from(")>]".contains(letter));
        match (letter, depth) {
            (_, ..0) => return Some(list),
            (',', 0) => list.push(String::new()),
            _ => list.last_mut()?.push(letter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commas_in_types_and_comments_do_not_split() {
        let text = "void k (Pair<int, float> p, // a, b\n int *__restrict__ out /* ) */) {";
        let list = parameter_list(text, 10, "k").unwrap();
        assert_eq!(
            list.iter().map(|one| one.trim()).collect::<Vec<_>>(),
            ["Pair<int, float> p", "int *__restrict__ out"]
        );
    }
}
