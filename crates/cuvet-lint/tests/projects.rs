//! Whole projects: databases, headers, fixes and clang-tidy.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use cuvet_lint::{Linter, Request, select_rules};
use cuvet_report::{Report, Severity, Verdict};
use cuvet_toolchain::{Home, Package};
use tempfile::TempDir;

fn project(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::Builder::new().prefix("a project").tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn linter(request: Request) -> Linter {
    Linter::new(&Home::from_env().unwrap(), &Request { with: Some("nvcc@13.0".into()), ..request }, 2).unwrap()
}

fn linter_of(folder: &TempDir) -> Linter {
    linter(Request { paths: vec![folder.path().into()], ..Request::default() })
}

fn summary(report: &Report) -> Vec<String> {
    let places = report.findings.iter().map(|finding| (&finding.rule, &finding.locations[0]));
    places.map(|(rule, at)| format!("{}:{} {rule}", at.file.file_name().unwrap().display(), at.line)).collect()
}

const NVCC_BUILD: &[(&str, &str)] = &[
    ("src/a.cu", "#include \"tile.cuh\"\n__global__ void k(int *p) { *p = tiles(*p); }\n"),
    ("src/unbuilt.cu", "#error not part of the build\n"),
    ("headers/tile.cuh", "__device__ inline int tiles(int n) { return n / TILE; }\n"),
    ("build/includes.rsp", "-I../headers"),
    (
        "build/compile_commands.json",
        r#"[{"directory": ".", "file": "../src/a.cu", "command":
            "/gone/nvcc -ccbin g++ -DTILE=0 --options-file includes.rsp -Xcompiler=-fPIC -x cu -c ../src/a.cu"}]"#,
    ),
];

#[test]
fn a_build_gives_the_files_and_flags_and_headers_are_linted() {
    let folder = project(NVCC_BUILD);
    let report = linter(Request { database: Some(folder.path().join("build")), ..Request::default() }).run().unwrap();
    assert_eq!((summary(&report), report.gaps), (vec!["tile.cuh:1 division-by-zero".into()], vec![]));
}

#[test]
fn a_file_that_parses_in_part_is_inconclusive() {
    let report = linter_of(&project(&[("a.cu", "#include <absent.h>\nint main() {}\n")])).run().unwrap();
    assert_eq!(report.verdict(), Verdict::Inconclusive);
    assert!(report.gaps[0].why.contains("absent.h"), "{:?}", report.gaps);
}

#[test]
fn a_macro_may_have_a_name_from_a_header_that_nvcc_does_not_include() {
    let folder = project(&[
        ("a.cu", "#include \"cuda.h\"\n__global__ void k(int *p) { *p /= N + Width + pos_tbl + own; }\n"),
        ("own/cuda.h", "const int own = -N;\n"),
    ]);
    let (paths, include_dirs) = (vec![folder.path().join("a.cu")], vec![folder.path().join("own")]);
    let defines = ["N=128", "Width=1", "pos_tbl=-1"].map(String::from).into();
    let report = linter(Request { paths, include_dirs, defines, ..Request::default() }).run().unwrap();
    assert_eq!((summary(&report), report.gaps), (vec!["a.cu:2 division-by-zero".into()], vec![]));
}

#[test]
fn a_range_in_device_memory_is_one_error() {
    let text = "#include <numeric>\n#include <vector>\n\
        float sum(int i) { std::vector<float *> all(2); for (auto &p : all) if (cudaMalloc(&p, 128)) return 0;\n\
        return std::accumulate(all[i], all[i] + 32, 0.f); }\n";
    assert_eq!(summary(&linter_of(&project(&[("a.cu", text)])).run().unwrap()), ["a.cu:4 device-pointer-on-host"]);
}

#[test]
fn what_only_nvcc_accepts_is_read() {
    let text = "#include <cooperative_groups.h>\n\
        __global__ void __cluster_dims__(2, 1, 1) pair() { cooperative_groups::this_cluster().sync(); }\n\
        __managed__ int total;\n\
        __global__ void k(int *p) { __stcg(p, __ldcs(p) + total); dim3 size = blockDim; *p = size.x; }\n\
        int on_host(); __host__ __device__ int on_both() { return on_host(); }\n\
        __global__ void count(int *p) {\n#pragma unroll\n\
          *p = on_both() + __nv_atomic_fetch_add(p, 1, __NV_ATOMIC_RELAXED, __NV_THREAD_SCOPE_DEVICE); }\n\
        #ifndef __AVX2__\n#error the host's flags are lost\n#endif\n\
        int main() { cudaLaunchConfig_t config{}; config.gridDim = min(1, 2); return max(0, 0L); }\n";
    let folder = project(&[("a.cu", text)]);
    let flags = ["-DB=4", "-Xcompiler=-mavx2", "-arch=sm_107"].map(String::from).into();
    let report = linter(Request { paths: vec![folder.path().into()], flags, ..Request::default() }).run().unwrap();
    assert_eq!((report.verdict(), report.gaps), (Verdict::Clean, vec![]));
}

#[test]
fn a_function_that_was_read_in_part_gets_only_warnings() {
    let text = "__global__ void k() {}\nint other() { return 1 / 0; }\nint main() { k<<<1, 2048>>>(); absent(); return cudaGetLastError(); }\n";
    let report = linter_of(&project(&[("a.cu", text)])).run().unwrap();
    assert_eq!(summary(&report), ["a.cu:2 division-by-zero", "a.cu:3 launch-limits"]);
    assert_eq!([0, 1].map(|index| report.findings[index].severity), [Severity::Error, Severity::Warning]);
}

#[test]
fn each_way_in_which_a_file_is_built_is_linted_and_a_missing_file_is_named() {
    let entry =
        |file, width| format!(r#"{{"directory": ".", "file": "{file}", "command": "nvcc -DWIDTH={width} {file}"}}"#);
    let database = format!("[{}, {}, {}]", entry("a.cu", 64), entry("a.cu", 16), entry("gone.cu", 64));
    let source = "__global__ void k(int *p) { *p /= WIDTH / 32; }\n";
    let folder = project(&[("a.cu", source), ("compile_commands.json", &database)]);
    let report = linter(Request { database: Some(folder.path().into()), ..Request::default() }).run().unwrap();
    assert_eq!(summary(&report), ["a.cu:1 division-by-zero"]);
    assert_eq!(report.files.map(|files| [files.seen, files.parsed_whole]), Some([2, 1]));
    assert!(report.gaps[0].why.contains("no such file"), "{:?}", report.gaps);
}

#[test]
fn a_path_that_is_not_text_never_passes() {
    let folder = project(&[]);
    let name = OsStr::from_bytes(b"caf\xe9.cu");
    fs::write(folder.path().join(name), "int divide() { return 1 / 0; }\n").unwrap();
    let request = Request { paths: vec![folder.path().into()], ..Request::default() };
    let refusal = Linter::new(&Home::from_env().unwrap(), &request, 1).err().unwrap();
    assert!(refusal.to_string().contains("not UTF-8"), "{refusal}");

    let file = folder.path().join("a.cu");
    fs::write(&file, b"#include \"caf\xe9.cu\"\n").unwrap();
    let report = linter(Request { paths: vec![file], ..Request::default() }).run().unwrap();
    assert_eq!(report.verdict(), Verdict::Inconclusive);
}

#[test]
fn a_check_by_a_caller_in_another_file_counts() {
    let library = ("library.cu", "__global__ void k() {}\nvoid start() { k<<<1, 1>>>(); }\n");
    for (end, expected) in [("cudaGetLastError()", &[][..]), ("0", &["library.cu:2 unchecked-launch"])] {
        let main = format!("void start();\nint main() {{ start(); return {end}; }}\n");
        assert_eq!(summary(&linter_of(&project(&[library, ("main.cu", &main)])).run().unwrap()), expected);
    }
}

#[test]
fn fixes_are_written_unless_they_are_silenced() {
    let text = |widened: &str, constraint: &str, size: &str| {
        format!(
            "__global__ void k(int *p, size_t n) {{\n\
             size_t i = {widened} * blockDim.x + threadIdx.x;\n\
             size_t j = blockIdx.x * blockDim.x + threadIdx.x;  // cuvet: allow(index-overflow)\n\
             if (i < n) asm(\"add.s32 %0, %0, 1;\" : \"{constraint}r\"(p[i]));\n}}\n\
             int run(int n) {{ int *p; if (cudaMalloc(&p, {size})) return 1; k<<<n, 256>>>(p, n); return cudaGetLastError(); }}\n"
        )
    };
    let folder = project(&[("a.cu", &text("blockIdx.x", "=", "n"))]);
    let mut linter = linter_of(&folder);
    linter.fix = true;
    let report = linter.run().unwrap();
    let fixed = text("static_cast<size_t>(blockIdx.x)", "+", "n * sizeof(*p)");
    assert_eq!(fs::read_to_string(folder.path().join("a.cu")).unwrap(), fixed);
    assert_eq!((report.verdict(), report.findings.len(), report.silenced), (Verdict::Clean, 3, 1));
}

#[test]
fn fixes_go_on_until_the_line_is_right() {
    let text = |x: &str, y: &str| {
        format!(
            "__global__ void k(size_t *p, unsigned a, unsigned b) {{\n\
             p[0] = ({x} * blockDim.x + threadIdx.x) * a;\n\
             p[1] = {x} * a + {y} * b;\n}}\n"
        )
    };
    let folder = project(&[("a.cu", &text("blockIdx.x", "blockIdx.y"))]);
    let mut linter = linter_of(&folder);
    linter.fix = true;
    assert_eq!(linter.run().unwrap().verdict(), Verdict::Clean);
    let fixed = text("static_cast<size_t>(blockIdx.x)", "static_cast<size_t>(blockIdx.y)");
    assert_eq!(fs::read_to_string(folder.path().join("a.cu")).unwrap(), fixed);
}

#[test]
fn no_fix_touches_a_read_only_file_or_a_factor_that_may_be_a_float() {
    let generic = "template <class T> __global__ void k(long long *p, T scale) { int row = blockIdx.x; *p = scale * row; }\n\
        int start(long long *p, int n) { k<<<n, 1>>>(p, n); k<<<n, 1>>>(p, .5f); return cudaGetLastError(); }\n";
    let plain = "__global__ void j(size_t *p) { *p = blockIdx.x * blockDim.x; }\n";
    let folder = project(&[("a.cu", generic), ("b.cu", plain)]);
    fs::set_permissions(folder.path().join("b.cu"), fs::Permissions::from_mode(0o444)).unwrap();
    let mut linter = linter_of(&folder);
    linter.fix = true;
    let report = linter.run().unwrap();
    assert_eq!(summary(&report), ["a.cu:1 index-overflow", "b.cu:1 index-overflow"]);
    assert!(report.findings[1].notes.iter().any(|note| note.contains("read-only")), "{report:?}");
    assert_eq!(["a.cu", "b.cu"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap()), [generic, plain]);
}

#[test]
fn a_fix_that_does_not_compile_is_not_written() {
    let text = "__global__ void k(unsigned long *p) { int size_t = 0; *p = blockIdx.x * blockDim.x; }\n";
    let folder = project(&[("a.cu", text)]);
    let mut linter = linter_of(&folder);
    linter.fix = true;
    assert_eq!(summary(&linter.run().unwrap()), ["a.cu:1 index-overflow"]);
    assert_eq!(fs::read_to_string(folder.path().join("a.cu")).unwrap(), text);
}

#[test]
fn clang_tidy_runs_with_the_projects_checks_and_on_the_exported_database() {
    let source = "__global__ void k(int *p) { if (p) *p = 1; }\n";
    let folder = project(&[("a.cu", source), (".clang-tidy", "Checks: -*,readability-braces-around-statements\n")]);
    let mut linter = linter_of(&folder);
    linter.tidy = true;
    let report = linter.run().unwrap();
    assert_eq!((summary(&report), report.gaps), (vec!["a.cu:1 readability-braces-around-statements".into()], vec![]));

    linter.export_database(folder.path()).unwrap();
    let tidy = Package::named("clang-tidy").unwrap().path(&Home::from_env().unwrap()).join("bin/clang-tidy");
    let output = Command::new(tidy).arg(folder.path().join("a.cu")).output().unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("braces"), "{output:?}");
}

#[test]
fn clang_tidy_gives_no_advice_that_breaks_cuda() {
    let source = "struct Big { Big(const Big &); int parts[64]; };\n\
        __global__ void k(Big big, int *p) {\n__shared__ int total;\nint own;\n*p = big.parts[threadIdx.x]; }\n\
        int on_host(Big big) { return big.parts[0]; }\n\
        int start(const Big &big) { k<<<1, {8, 8}>>>(big, nullptr); return cudaGetLastError(); }\n";
    let checks = "Checks: -*,performance-unnecessary-value-param,cppcoreguidelines-init-variables,\
        readability-static-accessed-through-instance\n";
    let folder = project(&[("a.cu", source), (".clang-tidy", checks)]);
    let mut linter = linter_of(&folder);
    linter.tidy = true;
    let expected = ["a.cu:4 cppcoreguidelines-init-variables", "a.cu:6 performance-unnecessary-value-param"];
    let report = linter.run().unwrap();
    assert_eq!((summary(&report), report.gaps), (expected.map(String::from).into(), vec![]));
}

#[test]
fn a_functions_unchecked_calls_are_one_warning_and_a_comment_silences_only_its_own() {
    let text = "void first() {\ncudaSetDevice(0);  // cuvet: allow(unchecked-call)\n\
        cudaSetDevice(1);\ncudaSetDevice(2);\n[] { cudaSetDevice(3); }();\n}\nint main() { cudaSetDevice(0); }\n";
    let report = linter_of(&project(&[("a.cu", text)])).run().unwrap();
    assert_eq!(summary(&report), ["a.cu:3 unchecked-call", "a.cu:7 unchecked-call"]);
    assert_eq!(Vec::from_iter(report.findings[0].locations.iter().map(|at| at.line)), [3, 4, 5]);
    assert!(report.findings[0].message.ends_with("(and 2 more in `first`)"), "{report:?}");
    assert_eq!((report.exit_status(), report.silenced), (0, 1));
}

#[test]
fn a_fix_lands_in_its_place_after_a_launch_that_was_respelled() {
    let text = |factor: &str| {
        format!(
            "__global__ void k(size_t *p);\nint run(size_t *p) {{ k<<<{{2, 2}}, {{8, 8}}>>>(p); return cudaGetLastError(); }}\n\
             __global__ void j(size_t *p) {{ *p = {factor} * blockDim.x; }}\n"
        )
    };
    let folder = project(&[("a.cu", &text("blockIdx.x"))]);
    let mut linter = linter_of(&folder);
    linter.fix = true;
    assert_eq!(linter.run().unwrap().gaps, []);
    assert_eq!(fs::read_to_string(folder.path().join("a.cu")).unwrap(), text("static_cast<size_t>(blockIdx.x)"));
}

#[test]
fn only_a_build_with_nvcc_defines_its_macro() {
    for (compiler, expected) in [("nvcc", &["a.cu:2 division-by-zero"][..]), ("clang++ -x cuda", &[])] {
        let database = format!(r#"[{{"directory": ".", "file": "a.cu", "command": "{compiler} a.cu"}}]"#);
        let source = "#ifdef __NVCC__\nint divide() { return 1 / 0; }\n#endif\n";
        let report = linter_of(&project(&[("a.cu", source), ("compile_commands.json", &database)])).run().unwrap();
        assert_eq!(summary(&report), expected);
    }
}

#[test]
fn a_long_chain_of_operators_that_waits_for_a_template_argument_is_read() {
    let chain = " << x".repeat(64);
    let text = format!(
        "struct Log {{}};\nLog operator<<(Log, int);\ntemplate <class T> void f(T x) {{ Log(){chain} << 1 / 0; }}\n"
    );
    assert_eq!(summary(&linter_of(&project(&[("a.cu", &text)])).run().unwrap()), ["a.cu:3 division-by-zero"]);
}

#[test]
fn a_builds_own_database_is_not_overwritten() {
    let folder = project(NVCC_BUILD);
    let error = linter_of(&folder).export_database(&folder.path().join("build")).unwrap_err();
    assert!(error.to_string().contains("another folder"), "{error}");
}

#[test]
fn rules_are_chosen_by_name_and_group() {
    let count = |select: &[&str], ignore: &[&str]| {
        let owned = |names: &[&str]| Vec::from_iter(names.iter().map(|name| name.to_string()));
        select_rules(&owned(select), &owned(ignore)).map(|rules| rules.len()).ok()
    };
    assert_eq!([count(&[], &[]), count(&["all"], &["warp-mask"]), count(&["warp-mask"], &[])], [23, 24, 1].map(Some));
    assert_eq!(count(&[], &["warp-masks"]), None);
}
