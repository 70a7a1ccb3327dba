//! A faulty front end is played by an edit to the PTX that a real one wrote.

use std::sync::Arc;

use cuvet_check::saved_launch::{Allocation, Piece};
use cuvet_check::{Harness, SavedLaunch, Settings};
use cuvet_toolchain::{Arch, BuildRequest, Home, Project, PtxBuild};

/// The verdict on one thread of `k(float *data)`, whose PTX has the second of `edit` in place of the first.
fn verdict(body: &str, flags: &[&str], edit: [&str; 2]) -> String {
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("k.cu");
    std::fs::write(&source, format!("extern \"C\" __global__ void k(float *data) {{ {body} }}\n")).unwrap();
    let flags = flags.iter().map(|&flag| flag.into()).collect();
    let request = BuildRequest { sources: vec![source.clone()], flags, ..BuildRequest::default() };
    let project = Arc::new(Project::new(Home::from_env().unwrap(), Some("nvcc@13.0".into()), request));
    let right = project.build().unwrap().ptx(&source, PtxBuild::Shipped).unwrap().text;
    assert!(right.contains(edit[0]), "{right}");
    let ptx = right.replace(edit[0], edit[1]);
    let cubin = project.toolchain().unwrap().assemble(&ptx, Arch::default(), &[]).unwrap();
    let address = cuvet_ir::address_map::DEVICE.start;
    let bytes = [0f32, 1.5, 2.25, 4.0].iter().flat_map(|value| value.to_le_bytes()).collect();
    let launch = SavedLaunch {
        kernel: "k".into(),
        grid: [1; 3],
        block: [1; 3],
        parameters: address.to_le_bytes().into(),
        allocations: vec![Allocation { address, size: 16, data: vec![Piece { offset: 0, bytes }] }],
        ..SavedLaunch::default()
    };
    Harness::new(project, Settings::default(), ptx, cubin).unwrap().check(&launch).unwrap().verdict().to_string()
}

#[test]
fn a_misaligned_volatile_load_is_not_taken_for_a_vector_of_the_users() {
    assert_eq!(verdict("data[0] = ((volatile float *)data)[1];", &[], ["+4]", "+6]"]), "front-end");
}

#[test]
fn a_misaligned_vector_is_the_users() {
    assert_eq!(verdict("float2 v = *(float2 *)(data + 1); data[0] = v.x * v.y;", &[], ["+4]", "+4]"]), "source");
}

#[test]
fn only_fast_math_excuses_the_last_bits_of_a_float() {
    let with = |flag| verdict("data[0] = data[1] + 0.5f;", &[flag], ["0f3F000000", "0f3F000008"]);
    assert_eq!(["-ftz=false", "--prec-div=true"].map(with), ["front-end"; 2]);
    assert_eq!(with("--prec-div=false"), "clean");
}

#[test]
fn fast_math_does_not_excuse_a_float_that_is_far_off() {
    assert_eq!(verdict("data[0] = data[1] + data[2];", &["--prec-div=false"], ["add.f32", "sub.f32"]), "front-end");
}

#[test]
fn contraction_does_not_excuse_even_the_last_bits() {
    let body = "data[0] = data[1] * 0.3f + data[2] * 0.7f;";
    assert_eq!(verdict(body, &[], ["0f3F333333", "0f3F333333"]), "clean");
    assert_eq!(verdict(body, &[], ["0f3F333333", "0f3F333338"]), "front-end");
}
