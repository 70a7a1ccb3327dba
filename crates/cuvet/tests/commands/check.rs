//! `cuvet check`

use crate::workspace::{Workspace, repository_file};

/// ptxas 8.0 to 9.1 kept only the low half of this folded product.
#[test]
fn a_ptxas_that_truncates_a_folded_product_is_blamed() {
    let workspace = Workspace::new(&repository_file("tests/findings/quiet/wide_multiply.cu"));
    let toolkit = workspace.toolkit_with_ptxas(
        r#""$PTXAS" "$@" || exit
        for word; do
            [ "$previous" = -o ] && LC_ALL=C sed -i 's/\x40\x23\x01\x00/\x40\x23\x00\x00/g' "$word"
            previous=$word
        done
        exit 0"#,
    );
    assert_eq!(workspace.cuvet(&["run", "--level", "sass", "--with", &toolkit, "main.cu"]).stdout, "product: 0x2340\n");
    let report = workspace.cuvet(&["check", "--format", "json", "--with", &toolkit, "main.cu"]).json();
    assert_eq!(report["verdict"], "ptxas", "{report:#}");
    assert_eq!(report["findings"][0]["locations"][0]["line"], 8, "{report:#}");
}

#[test]
fn source_that_does_not_compile_shows_the_compilers_message() {
    let done = Workspace::new("int main() { return missing; }").cuvet(&["check", "main.cu"]);
    assert!(done.status == 2 && done.stderr.contains(r#"identifier "missing" is undefined"#), "{done:?}");
}

#[test]
fn what_cuvet_lacks_is_named() {
    let workspace = Workspace::new(
        r#"__global__ void count(unsigned *out) { asm volatile("mov.u32 %0, %%pm3;" : "=r"(*out)); }
        int main(int argc, char **) {
          unsigned *out;
          cudaMalloc(&out, 4);
          if (argc > 1) return cudaGraphicsUnregisterResource(nullptr);
          count<<<1, 1>>>(out);
          return cudaDeviceSynchronize();
        }"#,
    );
    for (arguments, name) in [(&[][..], "%pm3"), (&["call"], "cudaGraphicsUnregisterResource")] {
        let done = workspace.cuvet(&[&["check", "--format", "json", "main.cu", "--"], arguments].concat());
        assert_eq!((done.status, &done.json()["verdict"]), (3, &"inconclusive".into()), "{done:?}");
        assert!(done.json()["unchecked"][0]["why"].as_str().unwrap().contains(name), "{done:?}");
        assert_eq!(workspace.cuvet(&[&["run", "main.cu", "--"], arguments].concat()).status, 125);
    }
}

#[test]
fn a_program_that_crashes_or_launches_nothing_still_gets_its_report() {
    let workspace = Workspace::new(
        "#include <cstdlib>
        __global__ void idle() {}
        int main(int argc, char **) {
          if (argc > 1) return 0;
          idle<<<1, 1>>>();
          abort();
        }",
    );
    let report = workspace.cuvet(&["check", "--format", "json", "main.cu"]).json();
    assert_eq!((&report["verdict"], &report["launches"]["checked"]), (&"source".into(), &1.into()), "{report:#}");
    assert!(report["findings"][0]["message"].as_str().unwrap().contains("SIGABRT"));
    assert_eq!(workspace.cuvet(&["check", "main.cu", "--", "quietly"]).status, 3);
}

/// nvcc starts a 128-bit division from an approximate reciprocal, which leaves the quotient no freedom.
#[test]
fn a_wrong_value_that_follows_a_long_division_is_not_excused() {
    let workspace = Workspace::new(
        "__global__ void divide(unsigned long long *p) { p[2] = ((unsigned __int128)p[0] << 64) / p[1] ^ 77000; }
        int main() {
          unsigned long long *p;
          cudaMallocManaged(&p, 24);
          p[0] = 0x123456789, p[1] = 0xfedcba987654321;
          divide<<<1, 1>>>(p);
          return cudaFree(p);
        }",
    );
    let toolkit = workspace.toolkit_with_ptxas(
        r#"for word; do case "$word" in *.ptx) grep -q debug "$word" || sed -i s/77000/77001/ "$word";; esac; done
        exec "$PTXAS" "$@""#,
    );
    let report =
        workspace.cuvet(&["check", "--format", "json", "--no-workaround", "--with", &toolkit, "main.cu"]).json();
    assert_eq!(report["verdict"], "front-end", "{report:#}");
}

#[test]
fn a_race_that_only_the_optimised_ptx_has_is_the_front_ends() {
    let workspace = Workspace::new(
        "__global__ void spread(unsigned *p) { p[threadIdx.x & 0x5f] = threadIdx.x + 1; }
        int main() { unsigned *p; cudaMallocManaged(&p, 128); spread<<<1, 32>>>(p); return cudaFree(p); }",
    );
    // With this mask, all threads write one word.
    let toolkit = workspace.toolkit_with_ptxas(
        r#"for word; do case "$word" in *.ptx) grep -q debug "$word" || sed -i '/and[.]/s/, [0-9]*;/, 0;/' "$word";; esac; done
        exec "$PTXAS" "$@""#,
    );
    let report =
        workspace.cuvet(&["check", "--format", "json", "--no-workaround", "--with", &toolkit, "main.cu"]).json();
    assert_eq!(report["verdict"], "front-end", "{report:#}");
}
