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

/// Words that only a CUDA compiler knows.
const CUDA_WORDS: [&str; 6] = ["__global__", "__device__", "__host__", "__shared__", "threadIdx", "blockIdx"];

/// cuvet's own part of the command line.
fn own_words() -> impl Iterator<Item = String> {
    std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).take_while(|word| word != "--")
}

/// Whether a C++ compiler was given a kernel or a launch.
fn is_cuda_in_host_file(message: &str) -> bool {
    let complaints = message.lines().filter_map(|line| line.split_once(": error: "));
    let in_host_file = |place: &str| place.split(':').next().is_some_and(|file| !has_extension(Path::new(file), "cu"));
    let is_launch =
        |text: &str| message.contains("<<<") && (text.ends_with("'<' token") || text == "expected expression");
    let is_unknown_word = |text: &str| {
        CUDA_WORDS.iter().any(|word| text.contains(&format!("'{word}'")))
            && ["does not name a type", "was not declared", "unknown type name", "undeclared"]
                .iter()
                .any(|sign| text.contains(sign))
    };
    complaints.filter(|(place, _)| in_host_file(place)).any(|(_, text)| is_unknown_word(text) || is_launch(text))
}

/// For a build that cuvet made from source files.
pub(crate) fn for_error(message: &str) -> Option<String> {
    if is_cuda_in_host_file(message) {
        return Some(
            "kernels and launches are compiled only in a .cu file; rename the source file, or add --flags=\"-x cu\""
                .into(),
        );
    }
    if let Some((_, rest)) = message.split_once("Unresolved extern function '") {
        let name = cuvet_debuginfo::short_name(rest.split('\'').next()?);
        return Some(match own_words().any(|word| has_extension(Path::new(&word), "ptx")) {
            true => format!(
                "the PTX calls `{name}` and does not define it; name the source files in its place, or make the PTX from \
                 a file that defines the function"
            ),
            false => format!("name the file that defines the device function `{name}` too, and add --flags=-rdc=true"),
        });
    }
    let found = COMPLAINTS.iter().find(|(signs, _)| signs.iter().any(|sign| message.contains(sign)));
    found.map(|(_, hint)| hint.to_string())
}

/// Replaces clap's tip where that would mislead.
pub(crate) fn for_usage(mut error: clap::Error) -> clap::Error {
    let word = |kind| error.get(kind).map(ContextValue::to_string).unwrap_or_default();
    let (argument, command) = (word(ContextKind::InvalidArg), word(ContextKind::InvalidSubcommand));
    // clap takes `-arch` for a row of short options, and names only the first.
    let is_short = error.kind() == ErrorKind::UnknownArgument && !argument.starts_with("--");
    let whole = own_words().find(|word| is_short && word.starts_with(&argument));
    let argument = whole.unwrap_or(argument);
    let tip = match error.kind() {
        ErrorKind::UnknownArgument
            if let ("-arch" | "--gpu-architecture", value) =
                argument.split_once('=').unwrap_or((&argument, "sm_80")) =>
        {
            format!("name the GPU with `--arch {value}`")
        }
        ErrorKind::UnknownArgument if argument.starts_with('-') && !argument.starts_with("--") => {
            "the compiler's flags go in --flags, as in --flags=\"-O3 -lcublas\", and the program's arguments after `--`"
                .into()
        }
        ErrorKind::InvalidSubcommand if is_source(Path::new(&command)) => format!("try `cuvet check {command}`"),
        _ => return error,
    };
    if is_short {
        error.insert(ContextKind::InvalidArg, ContextValue::String(argument));
    }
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
