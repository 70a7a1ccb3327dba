//! Whose fault a failed build is.

use cuvet_toolchain::{Arch, Build, CrashCause, Disassembler, Error, Home, Tool, Toolchain};

use crate::project::{AXPY, Project, WrappedToolkit, toolchain};

const SCRATCH_MEDIAN: &str = include_str!("programs/scratch_median.cu");

fn failure(with: &str, flags: &str, source: &str) -> Error {
    let project = Project::new(&[("a.cu", source)]);
    Build::new(&toolchain(with), &project.request(flags, &["a.cu"])).and_then(|build| project.link(&build)).unwrap_err()
}

#[test]
fn bad_source_and_flags_get_the_compilers_own_words() {
    for with in ["nvcc@13.0", "clang@20"] {
        for (flags, source, words) in [
            ("", "int main() { return oops(\"x: internal compiler error\"); }", "oops"),
            ("--no-such-flag", AXPY, "no-such-flag"),
            ("", "__global__ void k() { asm volatile(\"bogus.u32 1;\"); }", "bogus"),
            ("", "__global__ void k(int *p) { asm volatile(\"membar.gl\"); *p = 1; }", "syntax error"),
        ] {
            let error = failure(with, flags, source);
            assert!(matches!(&error, Error::Rejected { output, .. } if output.contains(words)), "{with}: {error:?}");
        }
    }
}

#[test]
fn a_failed_link_names_what_is_missing() {
    let error = failure("nvcc@12.6", "", "int main() { cudaDeviceReset(); }");
    assert!(matches!(&error, Error::Link { undefined, .. } if undefined == &["cudaDeviceReset"]), "{error:?}");
}

#[test]
fn a_back_end_crash_and_invalid_ptx_are_the_compilers_fault() {
    let error = failure("clang@19", "-O2", SCRATCH_MEDIAN);
    assert!(matches!(&error, Error::Crashed(crash) if crash.tool == Tool::Clang), "{error:?}");
    let error = failure("clang@20", "-O2", SCRATCH_MEDIAN);
    assert!(matches!(&error, Error::InvalidPtx { output, .. } if output.contains("Alignment")), "{error:?}");
}

#[test]
fn the_tool_that_died_is_named_unless_it_was_killed() {
    let on_real_work = |line: &str| format!("case \"$1\" in --version) ;; *) {line} ;; esac");
    for (name, tool) in [("cudafe++", Tool::Cudafe), ("ptxas", Tool::Ptxas)] {
        let toolkit = WrappedToolkit::new();
        toolkit.wrap(name, &on_real_work("ulimit -c 0; kill -SEGV $$"));
        let error = failure(toolkit.name(), "", AXPY);
        let Error::Crashed(crash) = error else { panic!("{error:?}") };
        assert_eq!((crash.tool, crash.cause), (tool, CrashCause::Signal(11)));

        toolkit.wrap(name, &on_real_work("kill -KILL $$"));
        assert!(matches!(failure(toolkit.name(), "", AXPY), Error::Aborted { .. }));
    }
}

#[test]
fn input_that_is_not_what_it_should_be_is_an_error() {
    let (home, project) = (Home::from_env().unwrap(), Project::new(&[("a.txt", "")]));
    for with in [project.path("missing"), project.path(""), "/bin/true".into()] {
        assert!(matches!(Toolchain::resolve(&home, with.to_str()), Err(Error::ToolMissing { .. })), "{with:?}");
    }
    let nvcc = toolchain("nvcc@13.0");
    for name in ["a.txt", "missing.cu"] {
        assert!(Build::new(&nvcc, &project.request("", &[name])).unwrap_err().to_string().contains(name));
    }
    assert!(matches!(nvcc.assemble(".version 8.0\nnonsense", Arch::SM_90, &[]), Err(Error::InvalidPtx { .. })));
    let error = Disassembler::new(&home).disassemble(b"no cubin", &[]).unwrap_err();
    assert!(matches!(error, Error::Rejected { tool: Tool::Nvdisasm, .. }), "{error:?}");
}
