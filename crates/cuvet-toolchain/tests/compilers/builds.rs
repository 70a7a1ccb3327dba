//! What the builds hold.

use std::fs;
use std::process::Command;

use cuvet_toolchain::{Arch, Build, Error, PtxBuild, Toolchain};

use crate::project::{AXPY, Project, toolchain};

fn holds(bytes: &[u8], text: &str) -> bool {
    bytes.windows(text.len()).any(|window| window == text.as_bytes())
}

#[test]
fn toolchains_name_their_versions() {
    let (nvcc, clang) = (toolchain("nvcc@13.0"), toolchain("clang@20"));
    assert_eq!((&*nvcc.describe(), &*nvcc.describe_ptxas(), nvcc.cuda_major()), ("nvcc 13.0.88", "ptxas 13.0.88", 13));
    assert_eq!(
        (&*clang.describe(), &*clang.describe_ptxas(), clang.cuda_major()),
        ("clang 20.1.8", "ptxas 12.6.85", 12)
    );
}

#[test]
fn the_users_own_clang_finds_cuda_through_the_flags() {
    let (clang, nvcc) = (toolchain("clang@20"), toolchain("nvcc@12.4"));
    let flags = [format!("--ptxas-path={}", nvcc.ptxas().path().display())];
    let own = Toolchain::resolve_for(clang.home(), clang.compiler_path().to_str(), &flags).unwrap();
    assert_eq!((own.describe(), own.describe_ptxas()), (clang.describe(), nvcc.describe_ptxas()));
}

#[test]
fn side_builds_differ_as_asked_and_only_host_code_ships_with_lines() {
    let project = Project::new(&[("a.cu", AXPY)]);
    let source = project.path("a.cu");
    for with in ["nvcc@13.0", "clang@20"] {
        let build = project.build(with, "-O2");
        for (kind, has_lines, fuses) in [
            (PtxBuild::Shipped, false, true),
            (PtxBuild::ShippedWithLines, true, true),
            (PtxBuild::ShippedUncontracted, true, false),
            (PtxBuild::UnoptimisedUncontracted, true, false),
        ] {
            let ptx = build.ptx(&source, kind).unwrap().text;
            let found = (ptx.contains(".loc\t"), ptx.contains("fma.rn"), ptx.contains(".target sm_90, debug"));
            assert_eq!((found.0, found.1), (has_lines, fuses), "{with} {kind:?}");
            assert_eq!(found.2 || ptx.contains("__local_depot"), kind.is_unoptimised(), "{with} {kind:?}");
        }
        let program = project.link(&build).unwrap().path;
        let table = Command::new("readelf").arg("--debug-dump=decodedline").arg(&program).output().unwrap().stdout;
        assert!(holds(&table, "a.cu"), "{with}");
        assert!(!holds(&fs::read(program).unwrap(), ".nv_debug_line_sass"), "{with}");
    }
}

#[test]
fn internal_names_agree_between_builds() {
    let library = "namespace { __global__ void hidden() {} }\nstatic int once = (hidden<<<1, 1>>>(), 0);";
    let project = Project::new(&[("a.cu", library), ("main.cpp", "int main() {}")]);
    for with in ["nvcc@12.4", "nvcc@13.0", "clang@19"] {
        let build = Build::new(&toolchain(with), &project.request("", &["a.cu", "main.cpp"])).unwrap();
        let ptx = build.ptx(&project.path("a.cu"), PtxBuild::Unoptimised).unwrap().text;
        let name = ptx.split_once(".entry ").unwrap().1.split_once('(').unwrap().0;
        assert!(holds(&fs::read(project.link(&build).unwrap().path).unwrap(), &format!("{name}\0")), "{with}: {name}");
    }
}

#[test]
fn a_side_build_is_for_the_modelled_gpu_and_sees_the_whole_architecture_list() {
    let project = Project::new(&[("a.cu", "__device__ short list[] = {__CUDA_ARCH_LIST__, __CUDA_ARCH__};")]);
    let source = project.path("a.cu");
    let build =
        project.build("nvcc@13.0", "-gencode arch=compute_75,code=sm_75 -gencode=arch=compute_80,code=compute_80");
    let target = build.target(&source).unwrap();
    assert_eq!((target.ptx_arch, target.cubin_arch), (Arch::new(80), None));
    // 750, 800 and 800, low byte first.
    assert!(build.ptx(&source, PtxBuild::Shipped).unwrap().text.contains("{238, 2, 32, 3, 32, 3}"));

    let exact = project.build("nvcc@13.0", "-arch=sm_90a").target(&source).unwrap();
    assert_eq!(exact.ptx_arch.to_string(), "sm_90a");
    assert!(matches!(project.build("nvcc@13.0", "-arch=sm_100").target(&source), Err(Error::NoDeviceCode { .. })));
}

#[test]
fn the_targets_ptxas_makes_the_shipped_cubin_again() {
    let project = Project::new(&[("a.cu", AXPY)]);
    let source = project.path("a.cu");
    for (with, flags, implied) in
        [("nvcc@12.6", "-Xptxas -O1 -maxrregcount 40", &["-O1", "-maxrregcount=40"][..]), ("clang@20", "-O2", &["-O2"])]
    {
        let build = project.build(with, flags);
        let (ptxas, ptx) = (build.target(&source).unwrap().ptxas, build.ptx(&source, PtxBuild::Shipped).unwrap());
        assert_eq!(ptxas.flags(), implied);
        let cubin = ptxas.assemble(&ptx.text, ptx.arch, &[]).unwrap();
        let program = fs::read(project.link(&build).unwrap().path).unwrap();
        assert!(program.windows(cubin.len()).any(|window| window == cubin), "{with}");

        let slow = ptxas.assemble(&ptx.text, ptx.arch, &["-O0", "-lineinfo"]).unwrap();
        let [fast, slow] = [cubin, slow].map(|cubin| build.toolchain().disassemble(&cubin, &["-c", "-gp"]).unwrap());
        assert!(fast.contains("FFMA") && !fast.contains(", line ") && slow.contains(", line "), "{fast}{slow}");
        assert!(slow.matches("MOV").count() > fast.matches("MOV").count());
    }
}

#[test]
fn relocatable_code_links_with_includes_defines_and_warnings() {
    let main = "#include <cstdio>\n#include <twice.h>\n__global__ void k(int *p) { int idle; *p = twice(*p); }\n\
                int main() { printf(FORMAT); }";
    let project = Project::new(&[
        ("a.cu", main),
        ("b.CU", "__device__ int twice(int x) { return 2 * x; }"),
        ("twice.h", "__device__ int twice(int);"),
    ]);
    let mut request = project.request("-rdc=true -cudart static", &["a.cu", "b.CU"]);
    request.include_dirs.push(project.path(""));
    request.defines.push("FORMAT=\"%d and %s\",7,\"$HOME\"".into());
    let build = Build::new(&toolchain("nvcc@13.0"), &request).unwrap();
    let program = project.link(&build).unwrap();
    assert_eq!(project.output_of(&program), "7 and $HOME");
    assert!(program.warnings.contains("\"idle\"") && !program.warnings.contains("#$"), "{}", program.warnings);
    assert_eq!(build.target(&project.path("b.CU")).unwrap().ptxas.flags(), ["--compile-only"]);
}
