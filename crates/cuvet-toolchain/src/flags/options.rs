//! The options that cuvet has to know, and how each is spelled.

/// What a flag is about, whichever compiler's spelling it has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// An architecture to compile for.
    Architecture,
    /// Chooses among the code that is made for the architectures.
    CodeSelection,
    /// An optimisation level. nvcc's is for host code alone.
    Level,
    /// nvcc's `-fmad`.
    Contraction,
    /// Full debug information for device code.
    DeviceDebug,
    /// nvcc's `-dopt`.
    DebugOptimisation,
    LineInfo,
    /// Its value is `true` or `false`.
    Relocatable,
    /// nvcc's `-dlto`, which makes the code relocatable too.
    LinkTime,
    RandomSeed,

    Language,
    Standard,
    Define,
    Undefine,
    IncludePath,
    SystemIncludePath,
    QuoteIncludePath,
    LateIncludePath,
    /// A header that is read before the source.
    PreInclude,
    DefaultStream,
    ExtendedLambda,
    RelaxedConstexpr,

    Library,
    LibraryPath,
    /// Which CUDA runtime to link.
    Runtime,
    HostCompiler,
    /// Tells clang where the toolkit or its ptxas is.
    CudaPath,
    /// A folder in which clang looks for tools.
    ToolPath,
    Threads,
    OptionsFile,

    /// nvcc's list of flags for the host compiler.
    ForHostCompiler,
    /// A flag that clang applies to the host's or the device's compilation alone.
    ForOneSide,

    Output,
    OutputFolder,
    /// Stops before the link.
    Compile,
    /// Stops before the link, with relocatable device code.
    CompileRelocatable,
    /// Asks for something other than machine code, or for no program.
    OtherOutput,
    /// Writes a list of headers beside the output.
    Dependencies,
    /// Keeps or places files that a build makes on its way.
    Intermediates,

    /// A word that is no option, such as a file.
    Input,
    Other,
}

/// Where an option's value is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Switch,
    /// A switch that stands for this value.
    Implies(&'static str),
    /// After `=`, or in the next word.
    Value,
    /// As `Value`, or straight after the name.
    Joined,
    /// As `Value`, or straight after the name if it is a number.
    JoinedNumber,
    /// As `Joined`, but it may be missing, so the next word is taken only if it is a number.
    Optional,
}

pub(super) type Options = &'static [(Kind, Form, &'static [&'static str])];

use Form::*;
use Kind::*;

/// Of nvcc and clang. No spelling here means one thing to nvcc and another to clang.
pub(super) const COMPILER: Options = &[
    (Architecture, Value, &["-arch", "--gpu-architecture", "-gencode", "--generate-code"]),
    (Architecture, Value, &["--offload-arch", "--cuda-gpu-arch"]),
    (CodeSelection, Value, &["-code", "--gpu-code", "--no-offload-arch", "--no-cuda-gpu-arch"]),
    (Level, Optional, &["-O", "--optimize"]),
    (Contraction, Value, &["-fmad", "--fmad"]),
    (DeviceDebug, Switch, &["-G", "--device-debug"]),
    (DebugOptimisation, Value, &["-dopt", "--dopt"]),
    (LineInfo, Switch, &["-lineinfo", "--generate-line-info"]),
    (Relocatable, Value, &["-rdc", "--relocatable-device-code"]),
    (Relocatable, Implies("true"), &["-fgpu-rdc", "-fcuda-rdc"]),
    (Relocatable, Implies("false"), &["-fno-gpu-rdc", "-fno-cuda-rdc"]),
    (LinkTime, Switch, &["-dlto", "--dlink-time-opt", "-lto", "--lto"]),
    (RandomSeed, Value, &["-frandom-seed", "--frandom-seed", "-cuid"]),
    (Language, Joined, &["-x"]),
    (Language, Value, &["--x"]),
    (Standard, Value, &["-std", "--std"]),
    (Define, Joined, &["-D"]),
    (Define, Value, &["--define-macro"]),
    (Undefine, Joined, &["-U"]),
    (Undefine, Value, &["--undefine-macro"]),
    (IncludePath, Joined, &["-I"]),
    (IncludePath, Value, &["--include-path"]),
    (SystemIncludePath, Joined, &["-isystem"]),
    (SystemIncludePath, Value, &["--system-include"]),
    // As `clang -###` spells its own folders.
    (SystemIncludePath, Value, &["-internal-isystem", "-internal-externc-isystem", "-cxx-isystem"]),
    (QuoteIncludePath, Joined, &["-iquote"]),
    (LateIncludePath, Joined, &["-idirafter"]),
    (PreInclude, Joined, &["-include"]),
    (PreInclude, Value, &["--pre-include"]),
    (DefaultStream, Value, &["-default-stream", "--default-stream"]),
    (ExtendedLambda, Switch, &["-extended-lambda", "--extended-lambda"]),
    (ExtendedLambda, Switch, &["-expt-extended-lambda", "--expt-extended-lambda"]),
    (RelaxedConstexpr, Switch, &["-expt-relaxed-constexpr", "--expt-relaxed-constexpr"]),
    (Library, Joined, &["-l"]),
    (Library, Value, &["--library"]),
    (LibraryPath, Joined, &["-L"]),
    (LibraryPath, Value, &["--library-path"]),
    (Runtime, Value, &["-cudart", "--cudart", "-cudadevrt", "--cudadevrt"]),
    (HostCompiler, Value, &["-ccbin", "--compiler-bindir"]),
    (CudaPath, Value, &["--cuda-path", "--ptxas-path"]),
    (ToolPath, Joined, &["-B"]),
    (Threads, JoinedNumber, &["-t", "--threads"]),
    (OptionsFile, Value, &["-optf", "--options-file"]),
    (OptionsFile, Joined, &["@"]),
    (ForHostCompiler, Value, &["-Xcompiler", "--compiler-options"]),
    (ForOneSide, Value, &["-Xarch_host", "-Xarch_device"]),
    (Output, Joined, &["-o"]),
    (Output, Value, &["--output-file"]),
    (OutputFolder, Value, &["-odir", "--output-directory"]),
    (Compile, Switch, &["-c", "--compile", "-dw", "--device-w", "-cubin", "--cubin", "-fatbin", "--fatbin"]),
    (CompileRelocatable, Switch, &["-dc", "--device-c"]),
    (OtherOutput, Switch, &["-E", "-S", "-M", "-MM", "-ptx", "--ptx", "-lib", "-shared", "--shared", "-run", "--run"]),
    (OtherOutput, Switch, &["-dryrun", "--dryrun", "-###", "-fsyntax-only", "--cuda-device-only", "--cuda-host-only"]),
    (
        OtherOutput,
        Switch,
        &["-dlink", "--device-link", "-cuda", "--cuda", "-optix-ir", "--optix-ir", "-ltoir", "--ltoir"],
    ),
    (OtherOutput, Switch, &["--preprocess", "--generate-dependencies", "--generate-nonsystem-dependencies", "--lib"]),
    (OtherOutput, Switch, &["-r", "--relocatable-link", "-clean", "--clean-targets", "-emit-llvm"]),
    (
        OtherOutput,
        Switch,
        &["-fdevice-syntax-only", "--fdevice-syntax-only", "--offload-device-only", "--offload-host-only"],
    ),
    (
        OtherOutput,
        Switch,
        &["-V", "--version", "-h", "--help", "-code-ls", "--list-gpu-code", "-arch-ls", "--list-gpu-arch"],
    ),
    (Intermediates, Switch, &["-keep", "--keep", "-objtemp", "--objdir-as-tempdir", "-save-temps", "--save-temps"]),
    (Intermediates, Switch, &["-save-temps=obj", "--save-temps=obj", "-save-temps=cwd", "--save-temps=cwd"]),
    (Intermediates, Value, &["-keep-dir", "--keep-dir"]),
    (Dependencies, Switch, &["-MD", "-MMD", "-MP", "--generate-dependencies-with-compile"]),
    (Dependencies, Switch, &["--generate-nonsystem-dependencies-with-compile", "--generate-dependency-targets"]),
    (Dependencies, Value, &["-MF", "-MT", "-MQ", "--dependency-output", "--dependency-target-name"]),
    // Their values belong to other tools, and must not be taken for flags of the compiler's.
    (Other, Value, &["-Xptxas", "--ptxas-options", "-Xlinker", "--linker-options", "-Xnvlink", "--nvlink-options"]),
    (Other, Value, &["-Xfatbin", "-Xcicc", "-Xcudafe", "-Xclang", "-Xcuda-ptxas", "-Xcuda-fatbinary", "-mllvm"]),
    // These only begin like `-O`, `-l`, `-include` and `-o`.
    (Other, Value, &["-Ofc", "-ldir", "-include-pch", "-opt-info", "-opt-fp-atomics"]),
    (Other, Switch, &["-link", "-lto"]),
];

pub(super) const PTXAS: Options = &[
    (Architecture, Value, &["-arch", "--gpu-name"]),
    (Level, Optional, &["-O", "--opt-level"]),
    (DeviceDebug, Switch, &["-g", "--device-debug"]),
    (LineInfo, Switch, &["-lineinfo", "--generate-line-info"]),
    (Relocatable, Implies("true"), &["-c", "--compile-only"]),
    (Output, Value, &["-o", "--output-file"]),
    (Other, Value, &["-Ofc", "-e", "--entry"]),
];

impl Kind {
    /// The spelling that every C++ compiler takes, if this is an option of the preprocessor.
    pub fn preprocessor_option(self) -> Option<&'static str> {
        Some(match self {
            Define => "-D",
            Undefine => "-U",
            IncludePath => "-I",
            SystemIncludePath => "-isystem",
            QuoteIncludePath => "-iquote",
            LateIncludePath => "-idirafter",
            PreInclude => "-include",
            _ => return None,
        })
    }

    /// Whether its value is a header, or a folder of headers.
    pub fn names_headers(self) -> bool {
        matches!(self, IncludePath | SystemIncludePath | QuoteIncludePath | LateIncludePath | PreInclude)
    }
}
