//! Files as people save them work as clean ones do.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::workspace::Workspace;

const FOLDER: &str = "mes données (v2)";
const SOURCE: &str = "#include \"größe.cuh\"
// É \x1b[2J
__global__ void fill(int *out) {
\tout[threadIdx.x] = 1; // É \x1b[2J
}
int main() {
\tint *out;
\tcudaMalloc(&out, COUNT * sizeof *out);
\tfill<<<1, 2 * COUNT>>>(out);
\treturn cudaFree(out) != cudaSuccess;
}
";

/// With a byte-order mark and CRLF, and with each É in Latin-1.
fn as_saved(text: &str) -> Vec<u8> {
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    text.split('É').map(str::as_bytes).collect::<Vec<_>>().join(&0xc9)
}

fn places(report: &Value) -> Vec<(&str, &str, u64)> {
    let findings = report["findings"].as_array().unwrap().iter().filter(|finding| finding["severity"] == "error");
    let places = findings.map(|finding| (finding["rule"].as_str().unwrap(), &finding["locations"][0]));
    places
        .map(|(rule, at)| {
            (rule, at["file"].as_str().unwrap().rsplit('/').next().unwrap(), at["line"].as_u64().unwrap())
        })
        .collect()
}

#[test]
fn sources_settings_and_databases_are_read_however_they_were_saved() {
    let workspace = Workspace::new("");
    let (folder, source) = (workspace.path(FOLDER), format!("{FOLDER}/Noyau é.CU"));
    let database = json!([{"directory": folder, "file": "Noyau é.CU", "command": "nvcc @flags.rsp -c 'Noyau é.CU'"}]);
    fs::create_dir(&folder).unwrap();
    for (name, text) in [
        ("Noyau é.CU", SOURCE),
        ("größe.cuh", "// É\nconstexpr int COUNT = HALF;\n"),
        ("cuvet.toml", "# É\nversion = 1\n\n[[silence]]\n\trules = [\"unchecked-call\"]\n"),
        ("flags.rsp", "-DHALF=4\n"),
        ("compile_commands.json", &format!("{database:#}")),
    ] {
        fs::write(folder.join(name), as_saved(text)).unwrap();
    }
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o555)).unwrap();

    let report = workspace.cuvet(&["check", "--format", "json", "-DHALF=4", &source]).json();
    assert_eq!(places(&report), [("out-of-bounds", "Noyau é.CU", 4)], "{report:#}");
    let shown = workspace.cuvet(&["check", "-DHALF=4", &source]).stdout;
    assert!(shown.contains(&format!("{source}:4")) && shown.contains("out[threadIdx.x] = 1;"), "{shown}");
    assert!(!shown.contains(['\x1b', '\r']), "{shown:?}");
    for arguments in [&["-p", FOLDER][..], &["-DHALF=4", FOLDER]] {
        let report = workspace.cuvet(&[&["lint", "--format", "json"], arguments].concat()).json();
        let [warning] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
        let place = json!({"file": workspace.path(&source), "line": 9, "column": 2});
        assert_eq!((&warning["rule"], &warning["locations"][0]), (&"unchecked-launch".into(), &place));
        assert_eq!((&report["files"]["parsed_whole"], &report["silenced"]), (&1.into(), &1.into()), "{report:#}");
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 5);
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
}

#[test]
fn ptx_is_read_however_it_was_saved() {
    let workspace = Workspace::new("");
    let ptx = ".version 8.0 // É\n.target sm_90\n.address_size 64\n.entry k(.param .u64 p) {\n\t.reg .b64 %p;\n\
               \tld.param.u64 %p, [p];\n\tst.global.u32 [%p], 7;\n\tret;\n}\n";
    let utf16 = format!("\u{feff}{ptx}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (name, bytes) in [("a b.PTX", as_saved(ptx)), ("-é.ptx", utf16)] {
        fs::write(workspace.path(name), bytes).unwrap();
        let done = workspace.cuvet(&["check", &format!("./{name}")]);
        assert!(done.status == 0, "{done:?}");
    }
}

#[test]
fn a_path_stays_text() {
    let workspace = Workspace::new("");
    for name in ["$(touch ran).cu", "`touch ran`.cu", "a;touch ran;.cu", "a'b&c*.cu", "\x1b[2J.cu"] {
        fs::write(workspace.path(name), "int main() { return 7; }").unwrap();
        let done = workspace.cuvet(&["run", name]);
        assert!(done.status == 7 || done.status == 125 && done.stderr.contains("path"), "{done:?}");
        assert!(!workspace.path("ran").exists() && !done.stderr.contains('\x1b'), "{done:?}");
    }
}
