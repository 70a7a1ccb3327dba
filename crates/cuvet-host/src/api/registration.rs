//! The calls with which a compiler's start-up code announces device code.

use super::prelude::*;

calls! {
    Nothing {
        __cudaRegisterFatBinary => register_binary,
        __cudaRegisterFatBinaryEnd => |_: &Call| Ok(()),
        __cudaUnregisterFatBinary => unregister_binary,
        __cudaRegisterFunction => register_kernel,
        __cudaRegisterVar => register_variable,
        __cudaRegisterManagedVar => register_managed_variable,
        __cudaInitModule => load,
        // Any fault in the kernel is left for the launch to find, so a kernel's handle is its stub.
        __cudaGetKernel => |call: &Call, handle: Pointer<u64>, stub: u64| call.write(handle, stub),
    }
}

fn register_binary(call: &Call, wrapper: u64) -> Result<u64> {
    call.process.stacks.lock().forget_addresses();
    Ok(call.process.registry.lock().add_binary(wrapper))
}

fn unregister_binary(call: &Call, binary: u64) -> Result {
    call.process.stacks.lock().forget_addresses();
    // Its variables stay, since a program that is exiting may have left launches in the queues.
    call.process.registry.lock().remove_binary(binary).map(drop)
}

fn register_kernel(call: &Call, binary: u64, stub: u64, _: u64, name: u64) -> Result {
    call.process.registry.lock().add_kernel(binary, stub, name);
    Ok(())
}

fn register_variable(call: &Call, binary: u64, shadow: u64, _: u64, name: u64) -> Result {
    call.process.registry.lock().add_variable(binary, shadow, name);
    Ok(())
}

fn register_managed_variable(call: &Call, binary: u64, pointer: u64, _: u64, name: u64) -> Result {
    call.process.registry.lock().add_managed_variable(binary, pointer, name)
}

/// Comes before the host's first use of a managed variable, and gives true.
fn load(call: &Call, binary: u64) -> Result<u64> {
    call.process.registry.lock().module(call.process, call.channel, binary, call.device()).map(|_| 1)
}
