//! When a stored result may stand for a new one.

use std::fs;

use cuvet_toolchain::{Arch, PtxBuild};

use crate::project::{AXPY, Project, WrappedToolkit, toolchain};

#[test]
fn a_warm_build_starts_no_compiler_and_a_damaged_one_is_made_again() {
    let (project, toolkit) = (Project::new(&[("a.cu", AXPY)]), WrappedToolkit::new());
    let log = project.path("log");
    toolkit.wrap("nvcc", &format!("echo ran >> '{}'", log.display()));
    let build = || project.link(&project.build(toolkit.name(), "")).unwrap().path;
    let program = build();
    fs::remove_file(&log).unwrap();
    assert_eq!(build(), program);
    assert!(!log.exists());
    fs::write(program, "damaged").unwrap();
    assert!(fs::read(build()).unwrap().starts_with(b"\x7fELF"));
}

#[test]
fn an_edit_to_the_source_or_to_a_header_of_either_side_is_seen() {
    let source = |value| {
        format!(
            "#ifdef __CUDA_ARCH__\n#include \"device.h\"\n#else\n#include \"host.h\"\n#endif\n\
             extern \"C\" int printf(const char *, ...);\n__global__ void k(int *p) {{ *p = VALUE; }}\n\
             int main() {{ printf(\"%d %d\", {value}, VALUE); }}"
        )
    };
    for with in ["nvcc@13.0", "clang@20"] {
        let project =
            Project::new(&[("a.cu", &source(1)), ("device.h", "#define VALUE 1"), ("host.h", "#define VALUE 1")]);
        let program = || project.link(&project.build(with, "")).unwrap();
        assert_eq!(project.output_of(&program()), "1 1");
        project.write("a.cu", &source(2));
        assert_eq!(project.output_of(&program()), "2 1");
        project.write("host.h", "#define VALUE 3");
        let before = program();
        assert_eq!(project.output_of(&before), "2 3");
        project.write("device.h", "#define VALUE 0x5EED1E55");
        let holds_value = |path| fs::read(path).unwrap().windows(4).any(|word| word == 0x5EED1E55_u32.to_le_bytes());
        assert_eq!([before.path, program().path].map(holds_value), [false, true], "{with}");
    }
}

#[test]
fn a_header_that_appears_or_hides_another_is_seen() {
    let source = "#include \"sizes/tile.h\"\n#if __has_include(<extra.h>)\n#define EXTRA 1\n#else\n#define EXTRA 0\n#endif\n\
                  __global__ void k(int *p) { *p = 7000 + 10 * TILE + EXTRA; }";
    for with in ["nvcc@13.0", "clang@20"] {
        let project = Project::new(&[("a.cu", source)]);
        let flags = format!("'-I{}' '-I{}'", project.path("own").display(), project.path("vendor").display());
        for (header, text, value) in [
            ("vendor/sizes/tile.h", "#define TILE 1", "7010"),
            ("own/sizes/tile.h", "#define TILE 2", "7020"),
            ("sizes/tile.h", "#define TILE 3", "7030"),
            ("vendor/extra.h", "", "7031"),
        ] {
            fs::create_dir_all(project.path(header).parent().unwrap()).unwrap();
            project.write(header, text);
            let ptx = project.build(with, &flags).ptx(&project.path("a.cu"), PtxBuild::Shipped).unwrap();
            assert!(ptx.text.contains(value), "{with}, {header}");
        }
    }
}

#[test]
fn a_ptxas_wrapper_is_not_taken_for_the_real_one() {
    let (project, toolkit) = (Project::new(&[("a.cu", AXPY)]), WrappedToolkit::new());
    let ptx = project.build(toolkit.name(), "").ptx(&project.path("a.cu"), PtxBuild::Shipped).unwrap().text;
    let results = || {
        let cubin = toolchain(toolkit.name()).assemble(&ptx, Arch::SM_90, &[]).unwrap();
        (cubin, project.link(&project.build(toolkit.name(), "")).unwrap().warnings)
    };
    let (real_cubin, real_warnings) = results();
    toolkit.wrap("ptxas", "echo wrapped; set -- -O0 \"$@\"");
    let (cubin, warnings) = results();
    assert!(cubin != real_cubin);
    assert_eq!((&*real_warnings, &*warnings), ("", "wrapped"));
}
