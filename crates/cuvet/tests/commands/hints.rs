//! The mistakes of a first day, and the next step that each error names.

use std::fs;

use crate::workspace::Workspace;

#[test]
fn a_wrong_command_line_names_the_right_one() {
    let workspace = Workspace::new("");
    for name in ["train.py", "kernel.cuh"] {
        fs::write(workspace.path(name), "").unwrap();
    }
    for (arguments, hint) in [
        ("main.cu", "cuvet check main.cu"),
        ("check main.cu -O3", "go in --flags"),
        ("check make test", "go after `--`"),
        ("check main.cu 5", "go after `--`"),
        ("check train.py", "-- python train.py"),
        ("check kernel.cuh", "a source file that includes it"),
        ("check .", "cuvet check -- make test"),
        ("check -arch=sm_86 main.cu", "`--arch sm_86`"),
        ("check main.cu -lcublas", "unexpected argument '-lcublas'"),
        ("check mian.cu", "there is no file or folder named mian.cu; correct the name"),
        ("lint mian.cu", "there is no file or folder named mian.cu; correct the name"),
        ("check --replay gone main.cu", "there is no file or folder named gone"),
        ("check -- no-such-make test", "there is no such command on PATH"),
        ("check -- ./tests", "there is no such file; build it first"),
        ("lint -p build", "there is no build/compile_commands.json; name the build's folder"),
        ("lint --select shared-race main.cu", "`shared-race` is a rule of `cuvet check`"),
        ("explain race", "global-race, shared-race"),
    ] {
        let done = workspace.cuvet(&arguments.split(' ').collect::<Vec<_>>());
        assert!(done.status == 2 && done.stderr.contains(hint), "{arguments}: {done:?}");
    }
}

#[test]
fn a_build_that_lacks_a_flag_names_it() {
    for (source, hint) in [
        ("__global__ void child() {}\n__global__ void k() { child<<<1, 1>>>(); }", "dynamic parallelism needs --flags"),
        ("__device__ void helper(int);\n__global__ void k() { helper(1); }", "the device function `helper`"),
        ("__global__ void k() { asm volatile(\"wgmma.fence.sync.aligned;\"); }", "--arch sm_90a"),
        ("#include \"elsewhere.h\"", "with -I"),
        ("#include <cuda.h>\nint started = cuInit(0);", "add --flags=-lcuda"),
    ] {
        let done = Workspace::new(&format!("{source}\nint main() {{}}")).cuvet(&["run", "main.cu"]);
        assert!(done.status == 125 && done.stderr.contains(hint), "{done:?}");
    }
}

#[test]
fn a_kernel_filter_that_matches_nothing_is_named() {
    let workspace = Workspace::new("__global__ void scan() {}\nint main() { scan<<<1, 1>>>(); }");
    let done = workspace.cuvet(&["check", "--kernel", "sacn", "main.cu"]);
    assert!(
        done.status == 3 && done.stdout.contains("`sacn`") && done.stdout.contains("explain unchecked"),
        "{done:?}"
    );
    assert!(workspace.cuvet(&["explain", "unchecked"]).stdout.contains("launched no kernel"));
    assert!(workspace.cuvet(&["explain", "bugprone-sizeof-expression"]).stdout.contains("clang-tidy"));
}

#[test]
fn a_file_of_the_wrong_name_or_kind_is_told_so() {
    let (workspace, program) = (Workspace::new(""), "__global__ void k() {}\nint main() { k<<<1, 1>>>(); }");
    let ptx = ".version 8.0\n.target sm_90\n.address_size 64\n.extern .func helper();\n\
        .visible .entry k() { call.uni helper, (); ret; }\n";
    for (name, text, hint) in [
        ("a,b.cu", program, "its name holds a comma; rename the file"),
        ("kernel.cpp", program, "rename the source file, or add --flags=\"-x cu\""),
        ("launch.cpp", "void k();\nint main() { k<<<1, 1>>>(); }", "only in a .cu file"),
        ("calls.ptx", ptx, "the PTX calls `helper` and does not define it"),
    ] {
        fs::write(workspace.path(name), text).unwrap();
        let done = workspace.cuvet(&["check", name]);
        assert!(done.status == 2 && done.stderr.contains(hint) && !done.stderr.contains("-rdc"), "{done:?}");
    }
    assert_eq!(workspace.cuvet(&["run", "--flags=-x cu", "kernel.cpp"]).status, 0);
}

#[test]
fn a_command_that_fails_is_not_called_the_program() {
    let done = Workspace::new("").cuvet(&["check", "--", "sh", "-c", "exit 2"]);
    assert!(done.stdout.contains("the command exits with status 2"), "{done:?}");
}

#[test]
fn lint_names_the_flag_for_a_header_and_counts_its_warnings() {
    let done = Workspace::new("#include \"elsewhere.h\"").cuvet(&["lint", "main.cu"]);
    assert!(done.status == 3 && done.stdout.contains("the folders of its headers with -I"), "{done:?}");
    let done = Workspace::new("__global__ void k() {}\nint main() { k<<<1, 1>>>(); }").cuvet(&["lint", "main.cu"]);
    assert!(done.stdout.ends_with("verdict: clean (1 of 1 file parsed whole, 1 warning)\n"), "{done:?}");
}

#[test]
fn a_page_is_printed_without_links() {
    let workspace = Workspace::new("");
    for (arguments, text) in [
        (&["explain"][..], "| shared-race | yes |"),
        (&["explain", "global-race"], "The rules of `shared-race` apply"),
        (&["explain", "missing-wait"], "see scoreboards (docs/explanation/verdicts.md)."),
        (&["explain", "unchecked"], "the kernels alone (docs/how-to/kernels.md)."),
    ] {
        let page = workspace.cuvet(arguments).stdout;
        assert!(page.contains(text) && !page.contains("]("), "{page}");
    }
}
