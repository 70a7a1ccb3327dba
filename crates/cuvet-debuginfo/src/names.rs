//! Each compiler spells internal names in its own way. These say which of them mean the same.

use cpp_demangle::{DemangleOptions, Symbol};

/// A string literal, an initialiser or the like, whose name says nothing of what it is.
pub fn is_generated(name: &str) -> bool {
    let name = without_static_prefix(name);
    name.contains('$')
        || ["__unnamed_", "__const", "__PRETTY_FUNCTION__", "__func__"].iter().any(|start| name.starts_with(start))
}

/// `__nv_static_<length>_<file's id>_`, which nvcc puts before internal names in relocatable code.
fn without_static_prefix(name: &str) -> &str {
    let stripped = || {
        let (length, rest) = name.strip_prefix("__nv_static_")?.split_once('_')?;
        rest.get(length.parse::<usize>().ok()?..)?.strip_prefix('_')
    };
    stripped().unwrap_or(name)
}

/// The demangled name, less the scopes that only stand for "in this file".
pub fn portable_name(name: &str) -> String {
    let name = without_static_prefix(name);
    let name = name.split_once("__intern__").or(name.split_once("__static__")).map_or(name, |(name, _)| name);
    let demangled = Symbol::new(name).ok().and_then(|symbol| symbol.demangle(&DemangleOptions::new()).ok());
    let mut text = demangled
        .filter(|_| name.starts_with("_Z"))
        .unwrap_or_else(|| name.into())
        .replace("(anonymous namespace)::", "");
    while let Some((start, length)) = text.find("_INTERNAL_").and_then(|start| Some((start, text[start..].find("::")?)))
    {
        text.replace_range(start..start + length + 2, "");
    }
    text
}

/// A function's name without its parameters and, if they are long, its template arguments.
pub fn short_name(mangled: &str) -> String {
    const LONGEST: usize = 60;
    let options = DemangleOptions::new().no_params().no_return_type();
    let name =
        Symbol::new(mangled).ok().and_then(|symbol| symbol.demangle(&options).ok()).unwrap_or_else(|| mangled.into());
    // numba-cuda names the script's module, and tags each kernel with its compiler's settings.
    let mut parts = name.trim_start_matches("__main__::").split("[abi:");
    let first = parts.next().unwrap_or_default().to_owned();
    let name = parts.fold(first, |name, part| name + part.split_once(']').map_or(part, |(_, rest)| rest));
    match name.split_once('<') {
        Some((template, _)) if name.len() > LONGEST => format!("{template}<…>"),
        _ => name,
    }
}

/// The namespaces and classes around a function, outermost first, up to the first template. Demanglers give up on the
/// longest names of template libraries, and this needs only a name's start.
pub(crate) fn scopes(symbol: &str) -> Vec<&str> {
    let nested = without_static_prefix(symbol).strip_prefix("_Z").map(|rest| rest.trim_start_matches('Z'));
    let Some(mut rest) = nested.and_then(|rest| rest.strip_prefix('N')) else { return Vec::new() };
    rest = rest.trim_start_matches(['r', 'V', 'K', 'R', 'O']);
    let mut names = Vec::new();
    while let Some(digits) = rest.find(|letter: char| !letter.is_ascii_digit())
        && let Some((name, after)) =
            rest[..digits].parse().ok().and_then(|length| rest[digits..].split_at_checked(length))
    {
        names.extend((!name.starts_with("_INTERNAL_") && !name.starts_with("_GLOBAL__N")).then_some(name));
        rest = after;
    }
    // The last name is the function's own, unless more of it follows.
    names.truncate(names.len().saturating_sub(rest.starts_with('E').into()));
    names
}

/// Whether a mangled name has this identifier anywhere, its parameters' types included.
pub fn has_identifier(symbol: &str, identifier: &str) -> bool {
    symbol.contains(&format!("{}{identifier}", identifier.len()))
}

/// A function's or variable's own name, with no scope and no template arguments.
pub fn unqualified_name(symbol: &str) -> String {
    let demangled = Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
    let name = demangled.and_then(|name| name.demangle(&DemangleOptions::new().no_params().no_return_type()).ok());
    let (mut depth, mut outside) = (0, String::new());
    for letter in name.as_deref().unwrap_or(symbol).chars() {
        depth += i32::from(matches!(letter, '<' | '['));
        outside.extend((depth == 0).then_some(letter));
        depth -= i32::from(matches!(letter, '>' | ']'));
    }
    outside.rsplit("::").next().unwrap_or_default().into()
}

/// Whether a kernel's arguments may hold a lambda, whose captures each compiler lays out in its own way.
pub fn may_take_closures(kernel: &str) -> bool {
    let name = Symbol::new(kernel).ok().and_then(|name| name.demangle(&DemangleOptions::new()).ok());
    name.map_or_else(|| kernel.contains("Ul"), |name| name.contains("{lambda") || name.contains("__nv_"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scopes_are_read_from_the_start_of_a_name() {
        assert_eq!(scopes("_ZNK3cub6detail4ScanIiE3SumEv"), ["cub", "detail", "Scan"]);
        assert_eq!(scopes("_ZZN6Kokkos4Impl4joinEvENKUlvE_clEv"), ["Kokkos", "Impl"]);
        assert_eq!(scopes("_ZN34_INTERNAL_8a1c0d2e_4_a_cu_5d1f00c76Kokkos4initEv"), ["Kokkos"]);
        for global in ["_Z6KokkosPi", "Kokkos", "_ZN99shortE", "_ZN"] {
            assert!(scopes(global).is_empty(), "{global}");
        }
    }

    #[test]
    fn variables_and_functions_get_their_own_names() {
        for (symbol, name) in [
            ("_ZZ5blendPKiiPiE5stage", "stage"),
            ("_ZZ5blendIiEvPT_E5stage", "stage"),
            ("tile", "tile"),
            ("_ZN2ns6table2E", "table2"),
            ("_ZN2ns4fillINS_4CellEEEvPT_", "fill"),
        ] {
            assert_eq!(unqualified_name(symbol), name);
        }
    }

    #[test]
    fn nvcc_and_clang_names_of_one_thing_agree() {
        for (nvcc, clang) in [
            ("_Z4st_kPi", "_ZL4st_kPi"),
            ("st_var", "_ZL6st_var"),
            ("_ZN34_INTERNAL_8a1c0d2e_4_a_cu_5d1f00c75tableE", "_ZL5table"),
            ("_ZN36_GLOBAL__N__8a1c0d2e_4_a_cu_5d1f00c71kEPi", "_ZN12_GLOBAL__N_11kEPi"),
            ("__nv_static_25__8a1c0d2e_4_a_cu_5d1f00c7__Z4st_kPi", "_ZL4st_kPi"),
        ] {
            assert_eq!(portable_name(nvcc), portable_name(clang), "{nvcc}");
        }
        assert_ne!(portable_name("_Z1kPi"), portable_name("_Z1kPf"));
    }
}
