//! SASS that lacks a wait on a scoreboard.

use serde_json::Value;

use crate::workspace::{Workspace, finish};

const PROGRAM: &str = "#include <cstdio>
    __global__ void twice(int *p) {
      int x = p[threadIdx.x];
      p[threadIdx.x] = x * x + 7;
    }
    int main() { int *p; cudaMallocManaged(&p, 4); *p = 3; twice<<<1, 1>>>(p); cudaDeviceSynchronize(); printf(\"%d\\n\", *p); }";

/// Clears the wait mask of `IMAD Rd, Ra, Ra, 0x7`, which takes the loaded value.
const PATCH: &str = r#"
import re, sys
code = bytearray(open(sys.argv[1], "rb").read())
for found in re.finditer(rb"\x24\x74..\x07\x00\x00\x00", code, re.DOTALL):
    code[found.start() + 14] &= 0x0F
    code[found.start() + 15] &= 0xFC
open(sys.argv[1], "wb").write(code)
"#;

/// A workspace, and a toolkit whose ptxas drops the wait unless it is given `-O1` or `-O0`.
fn with_careless_ptxas() -> (Workspace, String) {
    let workspace = Workspace::new(PROGRAM);
    std::fs::write(workspace.path("patch.py"), PATCH).unwrap();
    let toolkit = workspace.toolkit_with_ptxas(&format!(
        r#""$PTXAS" "$@" || exit
        case "$*" in *-O[01]*) exit 0;; esac
        for word; do [ "$previous" = -o ] && python3 '{}' "$word"; previous=$word; done
        exit 0"#,
        workspace.path("patch.py").display()
    ));
    (workspace, toolkit)
}

fn missing_wait(report: &Value) -> &Value {
    let finding = &report["findings"][0];
    assert!(report["verdict"] == "ptxas" && finding["rule"] == "missing-wait", "{report:#}");
    let notes = finding["notes"].to_string();
    assert!(["LDG.E", "IMAD", "reads R", "scoreboard SB"].iter().all(|part| notes.contains(part)), "{report:#}");
    finding
}

#[test]
fn a_ptxas_that_drops_a_wait_is_blamed_and_cc_repairs_it() {
    let (workspace, toolkit) = with_careless_ptxas();
    let report = workspace.cuvet(&["check", "--format", "json", "--with", &toolkit, "main.cu"]).json();
    let places = &missing_wait(&report)["locations"];
    assert_eq!([&places[0]["line"], &places[1]["line"]], [4, 3], "{report:#}");

    let mut cc = workspace.command(env!("CARGO_BIN_EXE_cuvet"));
    let built =
        finish(cc.env("CUVET_WITH", toolkit).args(["cc", "-arch=sm_90", "-cudart", "shared", "main.cu", "-o", "app"]));
    assert!(built.status == 0 && built.stderr.contains("leaves out a wait in `twice`"), "{built:?}");
    assert_eq!(workspace.cuvet(&["check", "--format", "json", "./app"]).json()["verdict"], "clean");
}

#[test]
fn a_patched_executable_is_blamed_though_it_holds_no_ptx() {
    let (workspace, _) = with_careless_ptxas();
    let mut nvcc = workspace.command(workspace.toolkit().join("bin/nvcc"));
    nvcc.args(["-gencode=arch=compute_90,code=sm_90", "--no-compress", "-cudart=shared", "main.cu", "-o", "app"]);
    assert_eq!(finish(&mut nvcc).status, 0);
    let check = || workspace.cuvet(&["check", "--format", "json", "./app"]).json();
    assert_ne!(check()["verdict"], "ptxas");
    assert_eq!(finish(workspace.command("python3").args(["patch.py", "app"])).status, 0);
    missing_wait(&check());
}
