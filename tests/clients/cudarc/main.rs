//! A cudarc program on two streams. With an argument, its kernel runs past the end of its buffer.

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};

const SOURCE: &str = r#"extern "C" __global__ void scale(float *values, float factor, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] *= factor;
}"#;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let context = CudaContext::new(0)?;
    let scale = context.load_module(cudarc::nvrtc::compile_ptx(SOURCE)?)?.load_function("scale")?;
    let (first, count) = (context.default_stream(), 100 + i32::from(std::env::args().len() > 1));
    let mut values = first.clone_htod(&[1.5f32; 100])?;
    // cudarc stops ordering streams once only the default one is left, so the second must outlive the copy.
    let second = first.fork()?;
    for stream in [&first, &second] {
        let mut launch = stream.launch_builder(&scale);
        // SAFETY: the arguments are those of the kernel.
        unsafe { launch.arg(&mut values).arg(&2f32).arg(&count).launch(LaunchConfig::for_num_elems(100)) }?;
    }
    assert_eq!(first.clone_dtoh(&values)?, [6.0; 100]);
    context.synchronize()?;
    Ok(())
}
