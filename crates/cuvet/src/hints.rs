//! The next step after the mistakes that newcomers make. A hint only adds words to an error.

use std::path::Path;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use cuvet_toolchain::{has_extension, is_source};

/// Words in a compiler's complaint, and what to do about it.
const COMPLAINTS: [(&[&str], &str); 5] = [
    (&["requires separate compilation mode"], "dynamic parallelism needs --flags=-rdc=true"),
    (&["not supported on .target 'sm_90'"], "Hopper's own instructions, such as wgmma, need --arch sm_90a"),
    (
        &["Unsupported gpu architecture"],
        "this nvcc cannot build for that GPU; --with names another, and `cuvet toolchain list` shows them",
    ),
    (
        &["cudnn.h: No such file", "nccl.h: No such file", "npp.h: No such file"],
        "cuvet has no stand-in for cuDNN, NCCL or NPP; check a program that does not call them",
    ),
    (
        &["compilation terminated.", "' file not found"],
        "name the header's folder with -I, or check the project through its own build: `cuvet check -- make test`",
    ),
];

/// For a build that cuvet made from source files.
pub(crate) fn for_error(message: &str) -> Option<String> {
    if let Some((_, rest)) = message.split_once("Unresolved extern function '") {
        let name = cuvet_debuginfo::short_name(rest.split('\'').next()?);
        return Some(format!("name the file that defines the device function `{name}` too, and add --flags=-rdc=true"));
    }
    let found = COMPLAINTS.iter().find(|(signs, _)| signs.iter().any(|sign| message.contains(sign)));
    found.map(|(_, hint)| hint.to_string())
}

/// Replaces clap's tip where that would mislead.
pub(crate) fn for_usage(mut error: clap::Error) -> clap::Error {
    let word = |kind| error.get(kind).map(ContextValue::to_string).unwrap_or_default();
    let (argument, command) = (word(ContextKind::InvalidArg), word(ContextKind::InvalidSubcommand));
    let tip = match error.kind() {
        ErrorKind::UnknownArgument if argument.starts_with('-') && !argument.starts_with("--") => {
            "the compiler's flags go in --flags, as in --flags=\"-O3 -lcublas\", and the program's arguments after `--`"
                .into()
        }
        ErrorKind::InvalidSubcommand if is_source(Path::new(&command)) => format!("try `cuvet check {command}`"),
        _ => return error,
    };
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip.into()]));
    error
}

/// For an input that is neither a source file nor an executable.
pub(crate) fn for_input(path: &Path) -> String {
    if has_extension(path, "py") {
        format!("to run a script, end the command with `-- python {}`", path.display())
    } else if path.is_dir() {
        "for a project, name the command that builds and tests it, as in `cuvet check -- make test`".into()
    } else if ["cuh", "h", "hpp"].iter().any(|extension| has_extension(path, extension)) {
        "for a header, name a source file that includes it".into()
    } else {
        "a command, or the program's arguments, go after `--`, as in `cuvet check -- make test`".into()
    }
}
