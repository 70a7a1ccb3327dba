//! Which flags let a front end change the results of float arithmetic.

use cuvet_toolchain::Home;

use crate::project::{AXPY, Project};

fn assert_fast_math(with: &str, fast: &[&str], strict: &[&str]) {
    let files = Project::new(&[("a.cu", AXPY), ("fast", "--use_fast_math")]);
    let is_fast = |flags: &str| {
        let request = files.request(&flags.replace("FILE", &format!("'{}'", files.path("fast").display())), &["a.cu"]);
        let project = cuvet_toolchain::Project::new(Home::from_env().unwrap(), Some(with.into()), request);
        project.build().unwrap();
        project.has_fast_math(&project.device_sources()[0])
    };
    let wrong = fast.iter().filter(|flags| !is_fast(flags)).chain(strict.iter().filter(|flags| is_fast(flags)));
    assert_eq!(wrong.copied().collect::<Vec<_>>(), [""; 0], "{with}");
}

#[test]
fn nvcc_has_fast_math_only_where_the_device_gets_it() {
    let fast = [
        "--use_fast_math",
        "-ftz=true",
        "--prec-div false",
        "-prec-sqrt=true -prec-sqrt=false",
        "-optf FILE",
        // The math functions are still replaced.
        "--use_fast_math -ftz=false -prec-div=true -prec-sqrt=true",
    ];
    let strict =
        ["", "-ftz=false", "--prec-div=true", "-ftz true -ftz false", "-I/opt/fastlib", "-Xcompiler -ffast-math"];
    for with in ["nvcc@12.4", "nvcc@13.5"] {
        assert_fast_math(with, &fast, &strict);
    }
}

#[test]
fn clang_has_fast_math_only_where_the_device_gets_it() {
    let fast = [
        "-ffast-math",
        "-Ofast",
        "-ffp-model=fast",
        "-fgpu-approx-transcendentals",
        "-fcuda-flush-denormals-to-zero",
        "-fno-signed-zeros",
        "-fno-fast-math -freciprocal-math",
        "-Xarch_device -ffast-math",
        "-mllvm --nvptx-prec-divf32=0",
    ];
    let strict = [
        "",
        "-fno-fast-math",
        "-ffast-math -fno-fast-math",
        "-Ofast -O2",
        "-ffp-model=fast -ffp-model=precise",
        "-ffp-contract=fast",
        "-fcuda-flush-denormals-to-zero -fno-cuda-flush-denormals-to-zero",
        "-fsigned-zeros",
        "-Xarch_host -ffast-math",
    ];
    assert_fast_math("clang@20", &fast, &strict);
}
